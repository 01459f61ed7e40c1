"""Runs a network file's graph with PyTorch. This is what each step means."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from millrace.draws import Draw
from millrace.sizes import Json, evaluate

AS_IN_TORCH = "add sub mul div abs square sqrt rsqrt exp log sin cos floor round erf sigmoid tanh"
AS_IN_FUNCTIONAL = "relu relu6 silu celu mish softplus gelu"
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in AS_IN_TORCH.split()},
    **{name: getattr(functional, name) for name in AS_IN_FUNCTIONAL.split()},
    "copy": torch.clone,
    "power": torch.pow,
    "maximum": lambda a, b: torch.where(a < b, b, a),
    "minimum": lambda a, b: torch.where(a > b, b, a),
    "leaky_relu": lambda a, b: torch.where(a > 0, a, a * b),
    "gelu_tanh": lambda a: functional.gelu(a, approximate="tanh"),
    "hard_sigmoid": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
    "less": lambda a, b: (a < b).float(),
    "equal": lambda a, b: (a == b).float(),
    "gate": lambda a, b: torch.where(b == 0, 0, a),
}


def _for_rank(name: str, x: Tensor) -> Callable[..., Tensor]:
    function: Callable[..., Tensor] = getattr(functional, f"{name}{x.dim() - 2}d")
    return function


def _pad(step: Any, x: Tensor) -> Tensor:
    return functional.pad(x, [0, 0] * (x.dim() - 1 - step.axis) + [step.before, step.after], value=step.value)


def _standardize(step: Any, x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x, step.axes, correction=0, keepdim=True)
    return (x - mean) * torch.rsqrt(variance + step.epsilon)


def _resize(step: Any, x: Tensor) -> Tensor:
    options = {"scale_factor": step.factors} if all(step.factors) else {"size": step.size}
    if any(step.factors) and not all(step.factors):  # an image one pixel high
        options = {"scale_factor": [factor or 1.0 for factor in step.factors]}
    mode = {"linear": "bilinear" if x.dim() == 4 else "trilinear", "cubic": "bicubic"}.get(step.filter)
    corners = step.corners if mode else None
    return functional.interpolate(
        x, mode=mode or step.filter, align_corners=corners, antialias=step.antialias, **options
    )


def _batch_norm(step: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    trains = hasattr(step, "batches")
    if trains:
        step.state[step.batches] += 1
    statistics = step.state[step.mean], step.state[step.variance]
    return functional.batch_norm(x, *statistics, weight, bias, trains, step.momentum, step.epsilon)


# Each gets the step's attributes, and then its inputs.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "image": lambda s: s.images,
    "tensor": lambda s: s.state[s.name],
    "number": lambda s: torch.tensor(float(s.value)),
    "uniform": lambda s: s.draw(s.salt, tuple(s.shape)),
    "detach": lambda _, x: x.detach(),
    "element": lambda s, *operands: FUNCTIONS[s.function](*operands),
    "reshape": lambda s, x: x.reshape(s.shape),
    "permute": lambda s, x: x.permute(s.axes),
    "expand": lambda s, x: x.expand(s.shape),
    "slice": lambda s, x: x[(slice(None),) * s.axis + (slice(s.first, None, s.stride),)].narrow(
        s.axis, 0, s.count
    ),
    "concat": lambda s, *parts: torch.cat(parts, s.axis),
    "pad": _pad,
    "take": lambda s, x: x.index_select(s.axis, s.state[s.index]),
    "sum": lambda s, x: x.sum(s.axes, keepdim=True),
    "mean": lambda s, x: x.mean(s.axes, keepdim=True),
    "maximum": lambda s, x: x.max(s.axis, keepdim=True).values,
    "standardize": _standardize,
    "softmax": lambda _, x: x.softmax(-1),
    "linear": lambda _, *operands: functional.linear(*operands),
    "matmul": lambda _, a, b: a @ b,
    "attention": lambda s, *operands: functional.scaled_dot_product_attention(*operands, scale=s.scale),
    "conv": lambda s, x, *filters: _for_rank("conv", x)(
        x, *filters, s.stride, s.padding, s.dilation, s.groups
    ),
    "conv_transposed": lambda s, x, *filters: _for_rank("conv_transpose", x)(
        x, *filters, s.stride, s.padding, s.extra, s.groups
    ),
    "max_pool": lambda s, x: _for_rank("max_pool", x)(
        x, s.kernel, s.stride, s.padding, ceil_mode=s.rounds_up
    ),
    "average_pool": lambda s, x: _for_rank("avg_pool", x)(
        x, s.kernel, s.stride, s.padding, s.rounds_up, s.counts_padding
    ),
    "resize": _resize,
    "batch_norm": _batch_norm,
}


def run(graph: Json, state: dict[str, Tensor], images: Tensor, draw: Draw) -> list[Tensor]:
    """Running statistics are updated in `state`."""
    results: list[Tensor] = []
    shapes: list[torch.Size] = []

    def resolved(value: Any) -> Any:
        if isinstance(value, list):
            return [resolved(item) for item in value]
        return evaluate(value, shapes) if isinstance(value, dict) else value

    for step in graph["steps"]:
        attributes = {key: resolved(value) for key, value in step.items()}
        inputs = [None if index is None else results[index] for index in step.get("inputs", [])]
        known = SimpleNamespace(state=state, images=images, draw=draw, **attributes)
        results.append(OPERATIONS[step["op"]](known, *inputs))
        shapes.append(results[-1].shape)
    return [results[index] for index in graph["outputs"]]
