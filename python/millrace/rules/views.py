"""Operators that only move elements."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from millrace import steps
from millrace.rules.table import rule
from millrace.steps import (
    Shape,
    Step,
    concat,
    cut,
    expand,
    known,
    make,
    permute,
    reshape,
    resized,
    swap,
    take,
)


@rule("alias", "clone")
def same(_shape: Shape, x: Step, *_: Any) -> Step:
    return x


@rule("detach")
def detach(_: Shape, x: Step) -> Step:
    return steps.detach(x)


@rule(
    "view.default",
    "_unsafe_view",
    "_reshape_alias",
    "reshape",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
)
def to_shape(shape: Shape, x: Step, *_: Any) -> Step:
    return reshape(x, shape)


@rule("expand")
def to_larger_shape(shape: Shape, x: Step, *_: Any) -> Step:
    return expand(x, shape)


@rule("permute")
def reorder(_: Shape, x: Step, dims: list[int]) -> Step:
    return permute(x, dims)


@rule("transpose", "t")
def transpose(_: Shape, x: Step, first: int = 0, second: int = -1) -> Step:
    return swap(x, first, second)


@rule("repeat")
def repeat(_: Shape, x: Step, times: list[int]) -> Step:
    x = reshape(x, (1,) * (len(times) - x.rank) + x.shape)
    for axis, count in enumerate(times):
        if count != 1:
            size = x.shape[axis]
            tiles = expand(reshape(x, resized(x.shape, axis, 1, size)), resized(x.shape, axis, count, size))
            x = reshape(tiles, resized(x.shape, axis, count * size))
    return x


# ---- Parts and wholes ----


@rule("slice")
def slice_of(shape: Shape, x: Step, dim: int, start: int | None, _end: int | None, stride: int) -> Step:
    axis = x.axis(dim)
    return cut(x, axis, slice(start, None).indices(x.shape[axis])[0], shape[axis], stride)


@rule("select")
def select(shape: Shape, x: Step, dim: int, index: int) -> Step:
    return reshape(cut(x, x.axis(dim), index % x.shape[dim], 1), shape)


@rule("unbind")
def unbind(shape: Shape, x: Step, dim: int) -> list[Step]:
    return [select(shape, x, dim, index) for index in range(x.shape[dim])]


@rule("split", "split_with_sizes")
def split(_: Shape, x: Step, sizes: int | list[int], dim: int) -> list[Step]:
    if isinstance(sizes, int):
        sizes = [min(sizes, x.shape[dim] - first) for first in range(0, x.shape[dim], sizes)]
    ends = itertools.accumulate(sizes)
    return [cut(x, x.axis(dim), end - size, size) for size, end in zip(sizes, ends, strict=True)]


@rule("cat")
def cat(_: Shape, parts: list[Step], dim: int) -> Step:
    return concat(parts, dim)


@rule("stack")
def stack(shape: Shape, parts: list[Step], dim: int) -> Step:
    return concat([reshape(part, resized(shape, dim % len(shape), 1)) for part in parts], dim)


@rule("roll")
def roll(shape: Shape, x: Step, shifts: list[int], dims: list[int]) -> Step:
    if not dims:
        return reshape(roll(shape, reshape(x, [math.prod(shape)]), shifts, [0]), shape)
    for shift, dim in zip(shifts, dims, strict=True):
        axis, stay = x.axis(dim), -shift % x.shape[dim]
        x = concat([cut(x, axis, stay, x.shape[axis] - stay), cut(x, axis, 0, stay)], axis)
    return x


@rule("unfold")
def unfold(shape: Shape, x: Step, dim: int, size: int, stride: int) -> Step:
    axis = x.axis(dim)
    return stack(shape, [cut(x, axis, first, shape[axis], stride) for first in range(size)], -1)


# ---- Padding ----


def _margins(x: Step, sizes: list[int]) -> list[tuple[int, int, int]]:
    """Axis, before and after. PyTorch lists them from the last axis."""
    return [(x.rank - 1 - i, sizes[2 * i], sizes[2 * i + 1]) for i in range(len(sizes) // 2)]


@rule("constant_pad_nd")
def pad(_: Shape, x: Step, sizes: list[int], value: float) -> Step:
    for axis, before, after in _margins(x, sizes):
        if min(before, after) < 0:
            x = cut(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        margins = {"before": max(before, 0), "after": max(after, 0)}
        grown = resized(x.shape, axis, x.shape[axis] + sum(margins.values()))
        x = make("pad", grown, x, axis=axis, value=steps.finite(value), **margins)
    return x


def _pad_with_own(x: Step, sizes: list[int], mirrors: bool) -> Step:
    for axis, before, after in _margins(x, sizes):
        last = x.shape[axis] - 1
        early = [cut(x, axis, distance if mirrors else 0, 1) for distance in range(before, 0, -1)]
        late = [cut(x, axis, last - (distance if mirrors else 0), 1) for distance in range(1, after + 1)]
        x = concat([*early, x, *late], axis)
    return x


@rule("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def pad_mirrored(_: Shape, x: Step, sizes: list[int]) -> Step:
    return _pad_with_own(x, sizes, mirrors=True)


@rule("replication_pad1d", "replication_pad2d", "replication_pad3d")
def pad_repeated(_: Shape, x: Step, sizes: list[int]) -> Step:
    return _pad_with_own(x, sizes, mirrors=False)


# ---- Picking places that are known beforehand ----


@rule("flip")
def flip(_: Shape, x: Step, dims: list[int]) -> Step:
    for dim in dims:
        x = take(x, x.axis(dim), torch.arange(x.shape[dim]).flip(0))
    return x


@rule("index_select")
def index_select(_: Shape, x: Step, dim: int, index: Step) -> Step:
    return take(x, x.axis(dim), known(index, "an index").flatten())


@rule("embedding")
def embedding(_shape: Shape, table: Step, index: Step, *_: Any) -> Step:
    return take(table, 0, known(index, "an index"))


def _take_jointly(x: Step, first: int, indices: list[Tensor]) -> Step:
    """With an index for each of the axes from `first` on."""
    sizes = x.shape[first : first + len(indices)]
    places = torch.zeros((), dtype=torch.int64)
    for size, index in zip(sizes, indices, strict=True):
        places = places * size + index % size
    return take(
        reshape(x, (*x.shape[:first], math.prod(sizes), *x.shape[first + len(sizes) :])), first, places
    )


@rule("index.Tensor", "_unsafe_index")
def index(_: Shape, x: Step, indices: list[Step | None]) -> Step:
    by_axis: list[Tensor | None] = []
    for step in indices:
        values = known(step, "an index") if step else None
        by_axis += (
            values.nonzero().unbind(1) if values is not None and values.dtype == torch.bool else [values]
        )
    axes = [axis for axis, values in enumerate(by_axis) if values is not None]
    chosen = [by_axis[axis] for axis in axes]
    if axes[-1] - axes[0] < len(axes):
        return _take_jointly(x, axes[0], chosen)
    return _take_jointly(permute(x, axes + [axis for axis in range(x.rank) if axis not in axes]), 0, chosen)


@rule("gather")
def gather(_shape: Shape, x: Step, dim: int, index: Step, *_: Any) -> Step:
    """Leading axes along which the index only repeats, as the batch's, take no part."""
    places, first = known(index, "an index"), 0
    while first < x.axis(dim) and len(places) == x.shape[first] and (places == places[0]).all():
        places, first = places[0], first + 1
    grid = list(torch.meshgrid(*map(torch.arange, places.shape), indexing="ij"))
    grid[x.axis(dim) - first] = places
    return _take_jointly(x, first, grid)
