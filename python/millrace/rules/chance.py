"""Random draws. Every kind of dropout comes down to these."""

from typing import Any

from millrace.rules.table import rule
from millrace.steps import Operand, Shape, Step, add, div, element, mul, uniform


@rule("rand", "rand_like")
def rand(shape: Shape, *_: Any) -> Step:
    return uniform(shape)


@rule("uniform_")
def between(shape: Shape, _x: Step, low: float, high: float, *_: Any) -> Step:
    return add(mul(uniform(shape), high - low), low)


@rule("bernoulli_", "bernoulli.p")
def bernoulli(shape: Shape, _x: Step, chance: Operand, *_: Any) -> Step:
    return element("less", uniform(shape), chance)


@rule("bernoulli.default")
def bernoulli_of(shape: Shape, chances: Step, *_: Any) -> Step:
    return bernoulli(shape, chances, chances)


def dropout(x: Step, rate: float) -> Step:
    return mul(x, div(bernoulli(x.shape, x, 1 - rate), 1 - rate))
