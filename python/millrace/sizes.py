"""Makes one graph of several traces, by finding how numbers that differ follow from earlier steps' sizes.

A graph that is traced with symbolic sizes is exact, but takes minutes for some networks. This takes moments,
and what it finds is checked afterwards at sizes that it has not seen.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from millrace.errors import place
from millrace.steps import Step
from millrace.tracer import Trace

Series = tuple[int, ...]  # a number in each trace
Sizes = dict[Series, list[int]]  # where such a size is found: a step's index, and an axis
Json = dict[str, Any]

MOST_FACTORS = 4
DIVISORS = range(2, 65)


class Differs(Exception):
    """The traces are not of one graph. The message names the place."""


def evaluate(size: Json, shapes: Sequence[Sequence[int]]) -> int:
    product: int = size.get("times", 1) * math.prod(shapes[index][axis] for index, axis in size["of"])
    over: int = size.get("over", 1)
    plus: int = size.get("plus", 0)
    return product // over + plus


def _formula(places: list[list[int]], ratio: Fraction, plus: int = 0) -> Json:
    terms = {"times": (ratio.numerator, 1), "over": (ratio.denominator, 1), "plus": (plus, 0)}
    return {"of": places, **{key: value for key, (value, neutral) in terms.items() if value != neutral}}


def _products(sizes: Sizes, most: int) -> Iterator[tuple[Series, list[list[int]]]]:
    for count in range(1, most + 1):
        for factors in itertools.combinations_with_replacement(sizes, count):
            yield tuple(map(math.prod, zip(*factors, strict=True))), [sizes[factor] for factor in factors]


def _multiple(wanted: Series, sizes: Sizes, most: int) -> Json | None:
    for series, places in _products(sizes, most):
        if all(w * series[0] == s * wanted[0] for w, s in zip(wanted, series, strict=True)):
            return _formula(places, Fraction(wanted[0], series[0]))
    return None


def _shifted_multiple(wanted: Series, sizes: Sizes, most: int) -> Json | None:
    for series, places in _products(sizes, most):
        other = next((i for i, size in enumerate(series) if size != series[0]), 0)
        ratio = Fraction(wanted[other] - wanted[0], series[other] - series[0] or 1)
        plus = wanted[0] - ratio * series[0]
        if (
            ratio > 0
            and plus.denominator == 1
            and all(ratio * s + plus == w for w, s in zip(wanted, series, strict=True))
        ):
            return _formula(places, ratio, int(plus))
    return None


def _quotient(wanted: Series, sizes: Sizes) -> Json | None:
    for (series, at), over in itertools.product(sizes.items(), DIVISORS):
        if all(s // over == w for w, s in zip(wanted, series, strict=True)):
            return _formula([at], Fraction(1, over))
    return None


def _explain(wanted: Series, own: Sizes, earlier: Sizes) -> Json | None:
    """The simplest account, and of equally simple ones that by the step's own inputs."""
    return (
        _multiple(wanted, own, 1)
        or _multiple(wanted, earlier, 1)
        or _multiple(wanted, own, MOST_FACTORS)
        or _multiple(wanted, earlier, 3)
        or _shifted_multiple(wanted, own, 3)
        or _shifted_multiple(wanted, earlier, 2)
        or _quotient(wanted, own | earlier)
    )


class Merger:
    def __init__(self, traces: list[Trace]) -> None:
        self.traces = traces
        self.numbers = [{step: index for index, step in enumerate(trace.steps)} for trace in traces]
        self.earlier: Sizes = {}
        self.own: Sizes = {}

    def sizes_of(self, index: int) -> Sizes:
        by_axis = zip(*(trace.steps[index].shape for trace in self.traces), strict=True)
        return {series: [index, axis] for axis, series in enumerate(by_axis) if len(set(series)) > 1}

    def merge_values(self, values: Sequence[Any], where: str) -> Any:
        if all(value == values[0] for value in values):
            return values[0]
        if isinstance(values[0], list) and len(set(map(len, values))) == 1:
            return [self.merge_values(items, where) for items in zip(*values, strict=True)]
        whole = all(type(value) in (int, float) and value == int(value) for value in values)
        if not whole or not (formula := _explain(tuple(map(int, values)), self.own, self.earlier)):
            raise Differs(where)
        return formula

    def merge_links(self, lists: Sequence[Sequence[Step | None]], where: str) -> list[int | None]:
        links = [
            [numbers[x] if x else None for x in steps]
            for steps, numbers in zip(lists, self.numbers, strict=True)
        ]
        if any(other != links[0] for other in links):
            raise Differs(where)
        return links[0]

    def merge_step(self, index: int, steps: tuple[Step, ...]) -> Json:
        first, where = steps[0], f"{steps[0].op} in {place(steps[0].module)}"
        if len({(step.op, step.module, step.rank, *step.attributes) for step in steps}) > 1:
            raise Differs(where)
        inputs = self.merge_links([step.inputs for step in steps], where)
        self.own = {series: at for i in inputs if i is not None for series, at in self.sizes_of(i).items()}
        merged: Json = {"op": first.op, "module": first.module, **({"inputs": inputs} if inputs else {})}
        for key in first.attributes:
            merged[key] = self.merge_values([step.attributes[key] for step in steps], where)
        self.earlier |= self.sizes_of(index)
        return merged


def merge(traces: list[Trace]) -> Json:
    """The graph, as the file has it."""
    merger = Merger(traces)
    rows = zip(*(trace.steps for trace in traces), strict=False)
    steps = [merger.merge_step(index, row) for index, row in enumerate(rows)]
    if any(len(trace.steps) != len(steps) for trace in traces):
        raise Differs(place(""))
    return {"steps": steps, "outputs": merger.merge_links([trace.outputs for trace in traces], place(""))}
