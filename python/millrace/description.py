"""Puts together what a network file holds (docs/network-file.md): its description and its tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from millrace.errors import Refusal, place
from millrace.sizes import Json
from millrace.subject import Subject
from millrace.survey import BATCH, OTHER_BATCH, Survey
from millrace.tracer import ancestors

VERSION = 1
MOST_NAME_BYTES = 106


@dataclass
class Network:
    description: Json
    tensors: dict[str, Tensor]


def _batch_axis(survey: Survey, mode: str, index: int) -> Json:
    """Of a draw. Each sample has its own, so that it gets the same ones in any batch; or all share them."""
    first, second = (traces[mode].steps[index] for traces in survey.traces[:2])
    axes = [axis for axis, size in enumerate(first.shape) if size * OTHER_BATCH == second.shape[axis] * BATCH]
    if mode != "train" or (len(axes) != 1 and first.shape != second.shape):
        fault = "that are not each one sample's" if mode == "train" else "in evaluation"
        raise Refusal(f"{place(first.module)} draws random numbers {fault}, which a run could not repeat")
    return {"axis": axes[0]} if axes else {}


def _graph(survey: Survey, mode: str, modules: dict[str, int]) -> Json:
    steps = [
        step | {"module": modules.setdefault(step["module"], len(modules))}
        for step in survey.graphs[mode]["steps"]
    ]
    for index, step in enumerate(steps):
        if step["op"] == "uniform":
            step.update(_batch_axis(survey, mode, index))
    return survey.graphs[mode] | {"steps": steps}


def _state(subject: Subject, survey: Survey) -> dict[str, Json]:
    """A parameter that gets no gradient is frozen, as PyTorch's optimizers would leave it alone."""
    reached = ancestors(survey.traces[0]["train"].outputs, lambda step: step.op == "detach")
    trained = {step.attributes["name"] for step in reached if step.op == "tensor"} - subject.frozen
    by_classes = {id(x) for x in subject.head_parameters()} if survey.fits_classes else set()
    entries = {}
    for name, tensor in subject.state_of(subject.module).items():
        if len(name.encode()) > MOST_NAME_BYTES or tensor.numel() == 0 or tensor.is_complex():
            raise Refusal(f"{name} is empty, or complex, or has a name of over {MOST_NAME_BYTES} bytes")
        role = "buffer" if tensor.is_floating_point() else "integers"
        if role == "buffer" and isinstance(tensor, nn.Parameter):
            role = "parameter" if name in trained else "frozen"
        shape = ["classes", *tensor.shape[1:]] if id(tensor) in by_classes else list(tensor.shape)
        entries[name] = {"role": role, "shape": shape}
    return entries


def _aliases(subject: Subject) -> dict[str, str]:
    first_names = {id(tensor): name for name, tensor in subject.state_of(subject.module).items()}
    state = subject.module.state_dict(keep_vars=True)
    return {
        name: first_names[id(tensor)] for name, tensor in state.items() if first_names[id(tensor)] != name
    }


def _constants(survey: Survey) -> dict[str, Tensor]:
    constants: dict[str, Tensor] = {}
    for trace in survey.traces[0].values():
        names = (step.attributes.get("name") or step.attributes.get("index") for step in trace.steps)
        constants |= {name: trace.constants[name] for name in names if name in trace.constants}
    return constants


def _gives(subject: Subject, survey: Survey) -> str:
    shape = survey.traces[0]["infer"].outputs[0].shape
    if subject.taps is None and (len(shape) not in (2, 4) or shape[0] != BATCH):
        raise Refusal(
            f"for {BATCH} images the module returns {list(shape)}; it must return [N, classes] or "
            "[N, classes, H, W]"
        )
    return "features" if subject.taps else "logits" if len(shape) == 2 else "map"


def describe(subject: Subject, survey: Survey, source: str, preprocessing: Json) -> Network:
    entries, constants = _state(subject, survey), _constants(survey)
    for name, values in constants.items():
        kind: Json = (
            {"role": "constant"}
            if values.is_floating_point()
            else {"role": "index", "most": int(values.max())}
        )
        entries[name] = kind | {"shape": list(values.shape)}
    modules: dict[str, int] = {}
    graphs = {mode: _graph(survey, mode, modules) for mode in survey.graphs}
    for step in graphs["train"]["steps"]:
        if "batches" in step and step["batches"] not in entries:
            raise Refusal(f"{step['mean']} has no num_batches_tracked beside it; use nn.BatchNorm2d")

    description = {
        "version": VERSION,
        "source": source,
        "parameters": sum(parameter.numel() for parameter in subject.module.parameters()),
        "preprocessing": {"size": list(survey.size), **preprocessing},
        "sizes": {"step": survey.size_step, "least": survey.least_side},
        "gives": _gives(subject, survey),
        "heads": subject.heads,
        "tensors": entries,
        "aliases": _aliases(subject),
        "modules": [[name, type(subject.module.get_submodule(name)).__name__] for name in modules],
        **graphs,
    }
    state = subject.state_of(subject.module).items()
    tensors = {name: x.detach() if x.is_floating_point() else x.to(torch.int64) for name, x in state}
    return Network(description, tensors | {name: values.clone() for name, values in constants.items()})
