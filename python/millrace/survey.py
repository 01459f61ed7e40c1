"""Traces a module under several conditions, to learn its graphs and what in them may change."""

import contextlib
from dataclasses import dataclass, field

import torch

from millrace.errors import Refusal
from millrace.sizes import Differs, Json, merge
from millrace.steps import Step
from millrace.subject import Subject
from millrace.tracer import Trace, ancestors, trace

Size = tuple[int, int]
Traces = dict[str, Trace]

MODES = {"train": True, "infer": False}
BATCH, OTHER_BATCH = 2, 3
MOST_HEADS = 8

# By how many pixels the size may be asked to change at a time: freely, by patches, or by the deepest stride.
SIZE_STEPS = (1, 14, 16, 32, 64)
# Changes of height and width, in steps, which leave all kinds of remainder at each halving. The last is for
# the check.
FINE_CHANGES = ((33, 70), (75, 31), (18, 45))
COARSE_CHANGES = ((1, 2), (3, 1), (2, 3))
LEAST_SIDES = (32, 64, 96, 128)


@dataclass
class Survey:
    size: Size
    traces: list[Traces]  # the first is of the module as it is, and the second of another batch
    fits_classes: bool = False  # its heads can be given any number of classes
    size_step: int = 0  # 0: the size is fixed
    least_side: int = 0
    unseen_size: Size | None = None
    graphs: dict[str, Json] = field(init=False)

    def __post_init__(self) -> None:
        self.graphs = {mode: merge([traces[mode] for traces in self.traces]) for mode in MODES}


def _traces(subject: Subject, size: Size, batch: int = BATCH, classes: int | None = None) -> Traces:
    images = torch.randn(batch, 3, *size)
    return {
        mode: trace(subject, subject.copy(trains, classes), images.clone()) for mode, trains in MODES.items()
    }


def _find_heads(traces: Traces) -> list[str]:
    """The last layers that have weights, on the way to any output."""

    def is_product(step: Step) -> bool:
        return step.op in ("linear", "conv", "conv_transposed", "matmul", "attention")

    main = traces["infer"].outputs[0]
    outputs = [
        x
        for one in traces.values()
        for x in one.outputs + one.spare_outputs
        if x.shape[1:2] == main.shape[1:2]
    ]
    weights = [step.inputs[1] for step in ancestors(outputs, is_product) if step.op in ("linear", "conv")]
    names = [
        x.attributes["name"] for x in weights if x and x.op == "tensor" and x.shape[:1] == main.shape[1:2]
    ]
    heads = sorted({name.removesuffix(".weight") for name in names if name.endswith(".weight")})
    return heads if len(heads) <= MOST_HEADS else []


def at_one_size(subject: Subject, size: Size) -> Survey:
    """Also finds the subject's heads."""
    first = _traces(subject, size)
    subject.heads = _find_heads(first) if subject.taps is None else []
    if subject.heads:
        # It shares no factor with the batches or the present number, so that no size is taken for another.
        classes = next(
            prime for prime in (7, 11, 13, 17, 19, 23) if first["infer"].outputs[0].shape[1] % prime
        )
        with contextlib.suppress(Exception):  # the module knows its number of classes in some other way
            second = _traces(subject, size, OTHER_BATCH, classes)
            if second["infer"].outputs[0].shape[1] == classes:
                return Survey(size, [first, second], fits_classes=True)
    try:
        return Survey(size, [first, _traces(subject, size, OTHER_BATCH)])
    except Differs as where:
        raise Refusal(
            f"{where} changes with the size of the batch, in a way that a network file cannot hold"
        ) from None


def _changed(size: Size, step: int, change: tuple[int, int]) -> Size:
    """Smaller, which is quicker to trace, unless that would leave too little."""
    height, width = (
        side - count * step if count * step <= side / 2 else side + count * step
        for side, count in zip(size, change, strict=True)
    )
    return height, width


def _in_steps_of(subject: Subject, fixed: Survey, step: int) -> Survey:
    *sizes, unseen = (_changed(fixed.size, step, x) for x in (FINE_CHANGES if step == 1 else COARSE_CHANGES))
    least = min(map(min, [fixed.size, *sizes]))
    survey = fixed
    for size in sizes:
        survey = Survey(
            fixed.size, [*survey.traces, _traces(subject, size)], fixed.fits_classes, step, least, unseen
        )
    for side in (side for side in LEAST_SIDES if side < least):
        height, width = (side + (own - side) % step for own in fixed.size)
        with contextlib.suppress(Exception):
            traces = [*survey.traces, _traces(subject, (height, width))]
            return Survey(fixed.size, traces, fixed.fits_classes, step, min(height, width, least), unseen)
    return survey


def at_other_sizes(subject: Subject, fixed: Survey) -> Survey | None:
    """None if the module fails at other sizes, or does other things there."""
    for step in SIZE_STEPS:
        with contextlib.suppress(Exception):
            return _in_steps_of(subject, fixed, step)
    return None
