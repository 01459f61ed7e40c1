"""Operators that work element by element. Truth is 1 and falsehood 0."""

import math
from collections.abc import Callable
from typing import Any

import torch

from millrace.errors import Unsupported
from millrace.rules.table import rule
from millrace.steps import Operand, Shape, Step, add, broadcast, div, element, mul, number, scaled, sub


def negation(x: Operand) -> Step:
    return element("equal", x, 0)


def where(condition: Step, a: Operand, b: Operand) -> Step:
    return add(element("gate", a, condition), element("gate", b, negation(condition)))


def power(x: Operand, exponent: Operand) -> Step:
    special = (
        None
        if isinstance(exponent, Step)
        else {1: "copy", 2: "square", 0.5: "sqrt", -0.5: "rsqrt"}.get(exponent)
    )
    return element(special, x) if special else element("power", x, exponent)


def _direct(function: str) -> Callable[..., Step]:
    return lambda *operands: element(function, *operands)


ALIKE = "abs cos erf exp floor log maximum minimum mish relu rsqrt sigmoid silu sin sqrt tanh"

# Of the operator's arguments.
FORMULAS: dict[str, Callable[..., Step]] = {
    **{name: _direct(name) for name in ALIKE.split()},
    "hardsigmoid": _direct("hard_sigmoid"),
    "hardswish": _direct("hard_swish"),
    "leaky_relu": _direct("leaky_relu"),
    "_prelu_kernel": _direct("leaky_relu"),
    "round.default": _direct("round"),
    "clamp_min": _direct("maximum"),
    "clamp_max": _direct("minimum"),
    "gelu": lambda x, form: element("gelu_tanh" if form == "tanh" else "gelu", x),
    "softplus": lambda x, beta, _: scaled(element("softplus", scaled(x, beta)), 1 / beta),
    "log_sigmoid": lambda x: mul(element("softplus", mul(x, -1)), -1),
    "add": lambda a, b, alpha: add(a, b if alpha == 1 else mul(b, alpha)),
    "sub": lambda a, b, alpha: sub(a, b if alpha == 1 else mul(b, alpha)),
    "rsub": lambda a, b, alpha: sub(b, scaled(a, alpha)),
    "mul": mul,
    "div.Tensor": div,
    "div.Scalar": div,
    "neg": lambda x: mul(x, -1),
    "reciprocal": lambda x: div(1, x),
    "addcmul": lambda x, a, b, factor: add(x, scaled(mul(a, b), factor)),
    "addcdiv": lambda x, a, b, factor: add(x, scaled(div(a, b), factor)),
    "lerp": lambda a, b, weight: add(a, mul(sub(b, a), weight)),
    "pow": power,
    "expm1": lambda x: sub(element("exp", x), 1),
    "log1p": lambda x: element("log", add(x, 1)),
    "log2": lambda x: div(element("log", x), math.log(2)),
    "ceil": lambda x: mul(element("floor", mul(x, -1)), -1),
    "sign": lambda x: sub(element("less", 0, x), element("less", x, 0)),
    "lt": _direct("less"),
    "gt": lambda a, b: element("less", b, a),
    "le": lambda a, b: negation(element("less", b, a)),
    "ge": lambda a, b: negation(element("less", a, b)),
    "eq": _direct("equal"),
    "ne": lambda a, b: negation(element("equal", a, b)),
    "logical_not": negation,
    "bitwise_not": negation,
    "logical_and": lambda a, b: negation(negation(mul(a, b))),
    "bitwise_and": mul,
    "logical_or": lambda a, b: negation(mul(negation(a), negation(b))),
    "bitwise_or": _direct("maximum"),
    "where.self": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "threshold": lambda x, bound, value: where(element("less", bound, x), x, value),
}


def _enter(name: str, formula: Callable[..., Step]) -> None:
    rule(name)(lambda _, *arguments: formula(*arguments))


for _name, _formula in FORMULAS.items():
    _enter(_name, _formula)


@rule("clamp", "hardtanh")
def clamp(_: Shape, x: Step, low: Operand | None, high: Operand | None) -> Step:
    if (low, high) == (0, 6):
        return element("relu6", x)
    x = x if low is None else element("maximum", x, low)
    return x if high is None else element("minimum", x, high)


@rule("elu")
def elu(_: Shape, x: Step, alpha: float, scale: float, input_scale: float) -> Step:
    if alpha == input_scale == 1:
        return scaled(element("celu", x), scale)
    below = element("celu", scaled(element("minimum", x, 0), input_scale))
    return scaled(add(element("relu", x), scaled(below, alpha)), scale)


@rule("celu")
def celu(shape: Shape, x: Step, alpha: float) -> Step:
    return elu(shape, x, alpha, 1, 1 / alpha)


@rule("_to_copy")
def convert(_shape: Shape, x: Step, dtype: torch.dtype | None, *_: Any) -> Step:
    """The run decides on precision."""
    if dtype is None or dtype.is_floating_point:
        return x
    if dtype != torch.bool:
        raise Unsupported(f"a result of the type {dtype}")
    return negation(negation(x))


@rule("copy_", "copy", "fill_", "fill", "zero_")
def assign(shape: Shape, _old: Step, new: Operand = 0, *_: Any) -> Step:
    return broadcast(new if isinstance(new, Step) else number(new), shape)
