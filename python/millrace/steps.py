"""The steps that a network file is made of, as docs/network-file.md defines them.

Each function adds one to the current recording. None leaves out a step for having nothing to do at this size,
since recordings at several sizes are compared step by step.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from millrace.errors import Unsupported

Shape = tuple[int, ...]

MOST_AXES = 8
CONSTANT_PREFIX = "constant."


@dataclass(eq=False)
class Step:
    op: str
    shape: Shape
    inputs: tuple["Step | None", ...]
    attributes: dict[str, Any]
    module: str
    value: Tensor | None = None  # if it depends on neither the image nor the module's state
    is_truth: bool = False  # PyTorch has it as bool

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def source(self) -> "Step":
        assert self.inputs[0]
        return self.inputs[0]

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)


Operand = Step | float


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    constants: dict[str, Tensor] = field(default_factory=dict)
    modules: list[str] = field(default_factory=lambda: [""])  # those being run, the innermost last


RECORDING: ContextVar[Recording] = ContextVar("recording")


def make(op: str, result: Iterable[int], /, *inputs: Step | None, **attributes: Any) -> Step:
    recording = RECORDING.get()
    recording.steps.append(Step(op, tuple(result), inputs, attributes, recording.modules[-1]))
    return recording.steps[-1]


def refused(shape: Iterable[int], reason: str) -> Step:
    """Stands for a result that no step can give."""
    return make("refused", shape, reason=reason)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With these sizes in the place of that axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


# ---- Constants ----


def finite(value: float) -> float:
    """JSON has no infinity."""
    largest: float = torch.finfo(torch.float32).max
    return max(-largest, min(float(value), largest))


def number(value: float) -> Step:
    return make("number", (), value=finite(value))


def stored(values: Tensor) -> str:
    """The name under which the file will have them."""
    values = values.clone(memory_format=torch.contiguous_format)
    digest = hashlib.sha256(f"{values.dtype}{list(values.shape)}".encode() + values.numpy().tobytes())
    name = CONSTANT_PREFIX + digest.hexdigest()[:16]
    RECORDING.get().constants[name] = values
    return name


def without_repeats(values: Tensor) -> Tensor:
    """With size 1 along each axis along which nothing changes."""
    for axis in range(values.dim()):
        if (values == values.narrow(axis, 0, 1)).all():
            values = values.narrow(axis, 0, 1)
    return values


def _tiled(values: Tensor) -> Step:
    rows = len(values)
    period = next(
        count
        for count in range(1, rows + 1)
        if count == rows or (rows % count == 0 and torch.equal(values[count:], values[:-count]))
    )
    tile = make("tensor", resized(values.shape, 0, period), name=stored(values[:period]))
    return tile if period == rows else reshape(expand(tile, (rows // period, *tile.shape)), values.shape)


def constant(values: Tensor) -> Step:
    """Repeats become steps, so that what is stored does not follow the size of the batch."""
    if values.numel() == 0 or values.is_complex():
        step = refused(values.shape, "an empty or complex constant")
    else:
        core = without_repeats(values.float())
        step = number(core.item()) if core.numel() == 1 else _tiled(core)
        step = broadcast(step, values.shape)
    step.value = values
    return step


def known(step: Step, what: str) -> Tensor:
    if step.value is None:
        raise Unsupported(f"{what} that depends on the image or the weights")
    return step.value


# ---- Elements ----


def element(function: str, *operands: Operand) -> Step:
    steps = [x if isinstance(x, Step) else number(x) for x in operands]
    return make("element", torch.broadcast_shapes(*(x.shape for x in steps)), *steps, function=function)


def add(a: Operand, b: Operand | None) -> Step:
    return element("add", a, b) if b is not None else a if isinstance(a, Step) else number(a)


def sub(a: Operand, b: Operand) -> Step:
    return element("sub", a, b)


def mul(a: Operand, b: Operand) -> Step:
    return element("mul", a, b)


def div(a: Operand, b: Operand) -> Step:
    return element("div", a, b)


def scaled(x: Step, factor: float) -> Step:
    return x if factor == 1 else mul(x, factor)


def uniform(shape: Shape) -> Step:
    salt = sum(step.op == "uniform" for step in RECORDING.get().steps)
    return make("uniform", shape, shape=list(shape), salt=salt)


def detach(x: Step) -> Step:
    return make("detach", x.shape, x)


# ---- Rearrangements ----


def reshape(x: Step, shape: Iterable[int]) -> Step:
    shape = tuple(shape)
    return make("reshape", shape, x, shape=list(shape))


def expand(x: Step, shape: Iterable[int]) -> Step:
    shape = tuple(shape)
    return make("expand", shape, x, shape=list(shape))


def broadcast(x: Step, shape: Iterable[int]) -> Step:
    shape = tuple(shape)
    return x if x.shape == shape else expand(x, shape)


def permute(x: Step, axes: Iterable[int]) -> Step:
    axes = [x.axis(dim) for dim in axes]
    return make("permute", (x.shape[axis] for axis in axes), x, axes=axes)


def swap(x: Step, first: int, second: int) -> Step:
    axes = list(range(x.rank))
    axes[first], axes[second] = axes[second], axes[first]
    return permute(x, axes)


def cut(x: Step, axis: int, first: int, count: int, stride: int = 1) -> Step:
    return make("slice", resized(x.shape, axis, count), x, axis=axis, first=first, count=count, stride=stride)


def concat(parts: Sequence[Step], axis: int) -> Step:
    parts = [part for part in parts if math.prod(part.shape)]
    if not parts:
        raise Unsupported("nothing but empty tensors")
    axis = parts[0].axis(axis)
    length = sum(part.shape[axis] for part in parts)
    return make("concat", resized(parts[0].shape, axis, length), *parts, axis=axis)


def take(x: Step, axis: int, places: Tensor) -> Step:
    """That axis gets the shape of `places`."""
    index = stored((places.flatten() % x.shape[axis]).int())
    taken = make("take", resized(x.shape, axis, places.numel()), x, axis=axis, index=index)
    return reshape(taken, resized(x.shape, axis, *places.shape))


# ---- Reductions, which keep their axes ----


def reduce(op: str, x: Step, axes: Iterable[int]) -> Step:
    axes = sorted(x.axis(dim) for dim in axes)
    return make(op, (1 if axis in axes else size for axis, size in enumerate(x.shape)), x, axes=axes)


def standardize(x: Step, axes: Iterable[int], epsilon: float) -> Step:
    return make("standardize", x.shape, x, axes=list(axes), epsilon=epsilon)
