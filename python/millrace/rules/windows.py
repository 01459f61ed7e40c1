"""Convolutions, pools and resizing. Those along one axis become those of images that are one pixel high."""

import math
from typing import Any

import torch

from millrace.errors import Unsupported
from millrace.rules.reductions import greatest
from millrace.rules.table import RULES, Rule, rule
from millrace.steps import Shape, Step, constant, make, reduce, reshape


def _flat(shape: Shape) -> Shape:
    return (*shape[:2], 1, shape[2])


def _spatial(op: str, shape: Shape, x: Step, *others: Step | None, **attributes: Any) -> Step:
    if x.rank != 3:
        return make(op, shape, x, *others, **attributes)
    return reshape(make(op, _flat(shape), reshape(x, _flat(x.shape)), *others, **attributes), shape)


def _sides(x: Step, given: Any, neutral: Any) -> list[Any]:
    """One for each spatial axis of what `_spatial` makes of x."""
    given = list(given) if isinstance(given, list | tuple) else [given]
    given *= (x.rank - 2) // len(given)
    return [neutral, *given] if x.rank == 3 else given


def _check_batched(x: Step, axes: int) -> None:
    if x.rank != axes + 2:
        raise Unsupported("an input that has no axis for the batch")


# ---- Convolutions ----


@rule("convolution")
def convolution(shape: Shape, x: Step, weight: Step, bias: Step | None, *options: Any) -> Step:
    stride, padding, dilation, is_transposed, extra, groups = options
    window = {"stride": _sides(x, stride, 1), "padding": _sides(x, padding, 0), "groups": groups}
    weight = reshape(weight, _flat(weight.shape)) if x.rank == 3 else weight
    if not is_transposed:
        return _spatial("conv", shape, x, weight, bias, dilation=_sides(x, dilation, 1), **window)
    if set(dilation) != {1}:
        raise Unsupported("dilation")
    return _spatial("conv_transposed", shape, x, weight, bias, extra=_sides(x, extra, 0), **window)


def _taps(kernel: list[int]) -> Step:
    """Filters that each pick one place of the window."""
    return constant(torch.eye(math.prod(kernel)).view(-1, 1, *kernel))


def _rooms(sizes: Shape, kernel: list[int], dilation: list[int], padding: list[int]) -> list[int]:
    return [
        size + 2 * p - d * (k - 1) - 1 for size, k, d, p in zip(sizes, kernel, dilation, padding, strict=True)
    ]


@rule("im2col")
def unfold(shape: Shape, x: Step, kernel: list[int], *options: list[int]) -> Step:
    dilation, padding, stride = options
    _check_batched(x, 2)
    planes = reshape(x, (x.shape[0] * x.shape[1], 1, *x.shape[2:]))
    grid = [
        room // s + 1 for room, s in zip(_rooms(x.shape[2:], kernel, dilation, padding), stride, strict=True)
    ]
    result = (planes.shape[0], math.prod(kernel), *grid)
    return reshape(
        convolution(result, planes, _taps(kernel), None, stride, padding, dilation, False, 0, 1), shape
    )


@rule("col2im")
def fold(shape: Shape, x: Step, _size: list[int], kernel: list[int], *options: list[int]) -> Step:
    dilation, padding, stride = options
    _check_batched(x, 1)
    grid, extra = zip(*map(divmod, _rooms(shape[2:], kernel, dilation, padding), stride), strict=True)
    planes = reshape(x, (shape[0] * shape[1], math.prod(kernel), *(size + 1 for size in grid)))
    result = (planes.shape[0], 1, *shape[2:])
    return reshape(
        convolution(result, planes, _taps(kernel), None, stride, padding, dilation, True, extra, 1), shape
    )


# ---- Pools ----


def _pool(op: str, shape: Shape, x: Step, kernel: Any, stride: Any, padding: Any, **options: bool) -> Step:
    sides = {"kernel": _sides(x, kernel, 1), "stride": _sides(x, stride or kernel, 1)}
    return _spatial(op, shape, x, padding=_sides(x, padding, 0), **sides, **options)


def max_pool(
    shape: Shape, x: Step, kernel: Any, stride: Any, padding: Any, dilation: Any, rounds_up: bool
) -> Step:
    if set(_sides(x, dilation, 1)) != {1}:
        raise Unsupported("dilation")
    return _pool("max_pool", shape, x, kernel, stride, padding, rounds_up=rounds_up)


def average_pool(shape: Shape, x: Step, kernel: Any, stride: Any, padding: Any, *options: Any) -> Step:
    rounds_up, counts_padding, *divisor = options
    if any(divisor):
        raise Unsupported("divisor_override")
    return _pool(
        "average_pool", shape, x, kernel, stride, padding, rounds_up=rounds_up, counts_padding=counts_padding
    )


def adaptive_max_pool(shape: Shape, x: Step, _size: list[int]) -> Step:
    if set(shape[2:]) == {1}:
        return greatest(x, range(2, x.rank))
    kernel, spare = zip(*map(divmod, x.shape[2:], shape[2:]), strict=True)
    if any(spare):
        raise Unsupported("windows of uneven sizes")
    return max_pool(shape, x, kernel, kernel, 0, 1, False)


def adaptive_average_pool(shape: Shape, x: Step, _size: list[int]) -> Step:
    if set(shape[2:]) == {1}:
        return reduce("mean", x, range(2, x.rank))
    return resize(shape, x, "area", [None])


def _enter_pool(name: str, function: Rule, axes: int) -> None:
    def with_any_batch(shape: Shape, x: Step, *options: Any) -> Step:
        if x.rank == axes + 2:
            made = function(shape, x, *options)
            assert isinstance(made, Step)
            return made
        planes = reshape(x, (x.shape[0], 1, *x.shape[1:]))
        return reshape(with_any_batch((shape[0], 1, *shape[1:]), planes, *options), shape)

    RULES[name.format(f"{axes}d")] = with_any_batch


for _axes in 1, 2, 3:
    _enter_pool("max_pool{}", max_pool, _axes)
    _enter_pool("max_pool{}_with_indices", max_pool, _axes)
    _enter_pool("avg_pool{}", average_pool, _axes)
    _enter_pool("adaptive_max_pool{}", adaptive_max_pool, _axes)
    _enter_pool("adaptive_avg_pool{}", adaptive_average_pool, _axes)


# ---- Resizing ----


def resize(
    shape: Shape, x: Step, kind: str, factors: Any, corners: bool = False, antialias: bool = False
) -> Step:
    options = {"filter": kind, "corners": corners, "antialias": antialias}
    factors = [factor or 0.0 for factor in _sides(x, factors, None)]
    return _spatial("resize", shape, x, size=_sides(x, shape[2:], 1), factors=factors, **options)


def _enter_nearest(name: str, kind: str) -> None:
    rule(f"{name}.default")(lambda shape, x, _, *factors: resize(shape, x, kind, factors))


def _enter_smooth(name: str, kind: str) -> None:
    antialias = name.endswith("_aa")
    rule(f"{name}.default")(
        lambda shape, x, _, corners, *factors: resize(shape, x, kind, factors, corners, antialias)
    )


for _axes in 1, 2, 3:
    _enter_nearest(f"upsample_nearest{_axes}d", "nearest")
    _enter_nearest(f"_upsample_nearest_exact{_axes}d", "nearest-exact")
for _name in "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "_upsample_bilinear2d_aa":
    _enter_smooth(_name, "linear")
for _name in "upsample_bicubic2d", "_upsample_bicubic2d_aa":
    _enter_smooth(_name, "cubic")
