"""Products, attention and normalisation."""

import math
from typing import Any

import torch

from millrace.errors import Unsupported
from millrace.rules.chance import dropout
from millrace.rules.elements import where
from millrace.rules.table import rule
from millrace.steps import (
    Shape,
    Step,
    add,
    broadcast,
    constant,
    element,
    expand,
    make,
    mul,
    reduce,
    reshape,
    scaled,
    standardize,
    sub,
    swap,
)

# ---- Products ----


@rule("linear")
def linear(shape: Shape, x: Step, weight: Step, bias: Step | None) -> Step:
    if weight.rank == 2 and (not bias or bias.shape == weight.shape[:1]):
        return make("linear", shape, x, weight, bias)
    return add(matmul(shape, x, swap(weight, 0, -1)), bias)


def product(a: Step, b: Step) -> Step:
    """Of matrices, whose earlier axes broadcast."""
    batch = tuple(torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    shape = (*batch, a.shape[-2], b.shape[-1])
    if b.rank == 2:
        return make("linear", shape, a, swap(b, 0, 1), None)
    return make("matmul", shape, expand(a, batch + a.shape[-2:]), expand(b, batch + b.shape[-2:]))


@rule("matmul", "mm", "bmm", "mv", "dot")
def matmul(shape: Shape, a: Step, b: Step) -> Step:
    if a.rank > 1 and b.rank > 1:
        return product(a, b)
    rows = a if a.rank > 1 else reshape(a, (1, *a.shape))
    return reshape(product(rows, b if b.rank > 1 else reshape(b, (*b.shape, 1))), shape)


@rule("addmm", "baddbmm")
def add_product(_: Shape, x: Step, a: Step, b: Step, beta: float, alpha: float) -> Step:
    return add(scaled(product(a, b), alpha), scaled(x, beta) if beta else None)


# ---- Attention ----


def _bias_of(mask: Step | None, is_causal: bool, scores: Shape) -> Step | None:
    if is_causal:
        return constant(torch.full(scores[-2:], -math.inf).triu(1))
    if not mask or not mask.is_truth:
        return mask
    if mask.value is None:
        return where(mask, 0, -math.inf)
    return None if mask.value.all() else constant(torch.where(mask.value, 0.0, -math.inf))


@rule("scaled_dot_product_attention")
def attention(shape: Shape, queries: Step, keys: Step, values: Step, *options: Any) -> Step:
    mask, rate, is_causal, scale, shares_heads = options
    if shares_heads and keys.shape[-3] not in (1, shape[-3]):
        raise Unsupported("grouped queries")
    scale = queries.shape[-1] ** -0.5 if scale is None else scale
    batch, scores = shape[:-2], (*shape[:-1], keys.shape[-2])
    bias = _bias_of(mask, is_causal, scores)
    if rate:
        logits = add(mul(product(queries, swap(keys, -1, -2)), scale), bias)
        return product(dropout(make("softmax", scores, logits), rate), values)

    parts = [broadcast(x, batch + x.shape[-2:]) for x in (queries, keys, values)]
    if len(batch) == 2:
        return make("attention", shape, *parts, bias, scale=scale)
    heads = (math.prod(batch[:-1]), math.prod(batch[-1:]))
    if bias and bias.rank > 3:
        bias = reshape(expand(bias, scores), heads + scores[-2:])
    parts = [reshape(x, heads + x.shape[-2:]) for x in parts]
    return reshape(make("attention", heads + shape[-2:], *parts, bias, scale=scale), shape)


# ---- Normalisation ----


def _affine(x: Step, weight: Step | None, bias: Step | None) -> Step:
    return add(mul(x, weight) if weight else x, bias)


def _by_channel(x: Step, vector: Step) -> Step:
    return reshape(vector, vector.shape + (1,) * (x.rank - 2))


def _affine_by_channel(x: Step, weight: Step | None, bias: Step | None) -> Step:
    return _affine(x, weight and _by_channel(x, weight), bias and _by_channel(x, bias))


@rule("layer_norm", "native_layer_norm")
def layer_norm(
    _: Shape, x: Step, sizes: list[int], weight: Step | None, bias: Step | None, *rest: Any
) -> Step:
    return _affine(standardize(x, range(x.rank - len(sizes), x.rank), rest[0]), weight, bias)


@rule("group_norm")
def group_norm(
    shape: Shape, x: Step, groups: int, weight: Step | None, bias: Step | None, *rest: Any
) -> Step:
    grouped = reshape(x, (shape[0], groups, shape[1] // groups, *shape[2:]))
    return _affine_by_channel(
        reshape(standardize(grouped, range(2, grouped.rank), rest[0]), shape), weight, bias
    )


def _state_name(step: Step) -> str | None:
    return step.attributes["name"] if step.op == "tensor" and step.value is None else None


@rule("batch_norm")
def batch_norm(shape: Shape, x: Step, weight: Step | None, bias: Step | None, *rest: Any) -> Step:
    mean, variance, trains, momentum, epsilon, _ = rest
    if not mean:
        return _affine_by_channel(standardize(x, [0, *range(2, x.rank)], epsilon), weight, bias)
    names = {"mean": _state_name(mean), "variance": _state_name(variance)}
    if not trains and not all(names.values()):
        centred = sub(x, _by_channel(x, mean))
        return _affine_by_channel(
            mul(centred, _by_channel(x, element("rsqrt", add(variance, epsilon)))), weight, bias
        )
    if trains:
        if not names["mean"] or not names["variance"]:
            raise Unsupported("running statistics that are not in the state_dict")
        names["batches"] = names["mean"].removesuffix("running_mean") + "num_batches_tracked"
    return make("batch_norm", shape, x, weight, bias, epsilon=epsilon, momentum=momentum, **names)


@rule("instance_norm")
def instance_norm(shape: Shape, x: Step, weight: Step | None, bias: Step | None, *rest: Any) -> Step:
    mean, _, uses_own, _, epsilon, _ = rest
    if not uses_own:
        return batch_norm(shape, x, weight, bias, *rest)
    if mean:
        raise Unsupported("running statistics")
    return _affine_by_channel(standardize(x, range(2, x.rank), epsilon), weight, bias)


@rule("_weight_norm")
def weight_norm(_: Shape, direction: Step, length: Step, dim: int) -> Step:
    axes = [axis for axis in range(direction.rank) if axis != dim]
    return mul(direction, mul(length, element("rsqrt", reduce("sum", element("square", direction), axes))))
