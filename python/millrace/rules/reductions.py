"""Operators that reduce axes."""

import math
from collections.abc import Iterable
from typing import Any

from millrace.errors import Unsupported
from millrace.rules.elements import power
from millrace.rules.table import rule
from millrace.steps import (
    Shape,
    Step,
    add,
    detach,
    div,
    element,
    make,
    mul,
    reduce,
    reshape,
    resized,
    sub,
    swap,
)

Dims = int | Iterable[int] | None

# A norm's slope is 0 at 0, where that of a root is infinite.
LEAST_SUM = 1e-30


def _axes(x: Step, dims: Dims) -> list[int]:
    named = [dims] if isinstance(dims, int) else list(dims or [])
    return [x.axis(dim) for dim in named or range(x.rank)]


def greatest(x: Step, dims: Dims) -> Step:
    for axis in sorted(_axes(x, dims), reverse=True):
        x = make("maximum", resized(x.shape, axis, 1), x, axis=axis)
    return x


@rule("sum.dim_IntList")
def total(shape: Shape, x: Step, dims: Dims, *_: Any) -> Step:
    return reshape(reduce("sum", x, _axes(x, dims)), shape)


@rule("mean.dim")
def mean(shape: Shape, x: Step, dims: Dims, *_: Any) -> Step:
    return reshape(reduce("mean", x, _axes(x, dims)), shape)


rule("sum.default")(lambda shape, x, _: total(shape, x, None))
rule("mean.default")(lambda shape, x, _: mean(shape, x, None))


@rule("amax", "max.dim", "max.default")
def maximum(shape: Shape, x: Step, dims: Dims = None, *_: Any) -> Step:
    return reshape(greatest(x, dims), shape)


@rule("amin", "min.dim", "min.default")
def minimum(shape: Shape, x: Step, dims: Dims = None, *_: Any) -> Step:
    return mul(maximum(shape, mul(x, -1), dims), -1)


@rule("var_mean.correction")
def variance_and_mean(shape: Shape, x: Step, dims: Dims, correction: float | None, *_: Any) -> list[Step]:
    axes = _axes(x, dims)
    centre = reduce("mean", x, axes)
    squares = reduce("sum", element("square", sub(x, centre)), axes)
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    return [reshape(div(squares, count), shape), reshape(centre, shape)]


@rule("std_mean.correction")
def deviation_and_mean(*arguments: Any) -> list[Step]:
    variance, centre = variance_and_mean(*arguments)
    return [element("sqrt", element("maximum", variance, LEAST_SUM)), centre]


rule("var.correction")(lambda *arguments: variance_and_mean(*arguments)[0])
rule("std.correction")(lambda *arguments: deviation_and_mean(*arguments)[0])


@rule("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.Scalar")
def norm(shape: Shape, x: Step, order: float | None, dims: Dims = None, *_: Any) -> Step:
    order = 2 if order is None else order
    if order == math.inf:
        return maximum(shape, element("abs", x), dims)
    if order <= 0:
        raise Unsupported(f"the order {order}")
    powers = total(shape, power(x if order == 2 else element("abs", x), order), dims)
    return power(element("maximum", powers, LEAST_SUM), 1 / order)


def _log_sum_exp(x: Step, dims: Dims) -> Step:
    top = detach(greatest(x, dims))
    return add(element("log", reduce("sum", element("exp", sub(x, top)), _axes(x, dims))), top)


@rule("logsumexp")
def log_sum_exp(shape: Shape, x: Step, dims: Dims, *_: Any) -> Step:
    return reshape(_log_sum_exp(x, dims), shape)


@rule("_log_softmax")
def log_softmax(_shape: Shape, x: Step, dim: int, *_: Any) -> Step:
    return sub(x, _log_sum_exp(x, dim))


@rule("_softmax", "_safe_softmax")
def softmax(shape: Shape, x: Step, dim: int, *_: Any) -> Step:
    if x.axis(dim) == x.rank - 1:
        return make("softmax", shape, x)
    rows = swap(x, dim, -1)
    return swap(make("softmax", rows.shape, rows), dim, -1)
