"""Runs a network's graphs against its module: outputs in both modes, gradients and running statistics."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from millrace import interpreter
from millrace.description import Network
from millrace.draws import GivenDraws
from millrace.errors import Refusal
from millrace.subject import Subject
from millrace.survey import MODES, Size

Findings = dict[str, Tensor]  # by what a message would call them

BATCH = 4  # no trace has had it
TOLERANCE = 1e-3
# Deep networks magnify rounding, so a larger error may still be only what images this much apart would give.
NUDGE = 1e-5
NUDGES_ALLOWED = 5


def _numbers(seed: int, shape: tuple[int, ...]) -> Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@torch.no_grad()
def _stirred(subject: Subject, trains: bool) -> nn.Module:
    """A scale that starts as 0 would hide its whole branch."""
    module = copy.deepcopy(subject.copy(trains))
    for seed, parameter in enumerate(module.parameters()):
        if parameter.is_floating_point() and parameter.min() == parameter.max():
            parameter.add_(0.2 * _numbers(seed, parameter.shape) / _root_of_fan_in(parameter))
    return module


def _root_of_fan_in(parameter: Tensor) -> float:
    return float(parameter[0].numel() ** 0.5) if parameter.dim() > 1 else 1


def _observe(module: nn.Module, forward: Callable[[dict[str, Tensor]], list[Tensor]]) -> Findings:
    state = Subject.state_of(module)
    outputs = forward(state)
    found = {f"output {index}": x.detach() for index, x in enumerate(outputs)}
    if not module.training:
        return found
    loss = sum((x * (_numbers(seed, x.shape) - 0.5)).sum() for seed, x in enumerate(outputs))
    if isinstance(loss, Tensor) and loss.requires_grad:
        loss.backward()
    for name, tensor in state.items():
        if isinstance(tensor, nn.Parameter):
            found[f"gradient of {name}"] = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
        else:
            found[f"buffer {name}"] = tensor
    return found


def _of_module(subject: Subject, trains: bool, images: Tensor) -> Findings:
    module = _stirred(subject, trains)

    def forward(_: dict[str, Tensor]) -> list[Tensor]:
        with GivenDraws(_numbers):
            return subject.run(module, images.clone()).main

    return _observe(module, forward)


def _errors(found: Findings, expected: Findings) -> dict[str, float]:
    """A gradient that should be 0 is all rounding, so each is measured against the largest too."""
    norms = {name: float(x.double().nan_to_num(0, 0, 0).norm()) for name, x in expected.items()}
    floor = TOLERANCE * max((norm for name, norm in norms.items() if name.startswith("gradient")), default=0)
    errors = {}
    for name, x in expected.items():
        scale = max(
            norms[name],
            floor if name.startswith("gradient") else 0,
            1e-4 if name.startswith("buffer") else 1e-30,
        )
        fits = found[name].shape == x.shape and torch.equal(found[name].isfinite(), x.isfinite())
        errors[name] = (
            float((found[name].double() - x).nan_to_num(0, 0, 0).norm()) / scale if fits else torch.inf
        )
    return errors


def _check_mode(subject: Subject, network: Network, mode: str, images: Tensor) -> None:
    trains = MODES[mode]
    expected = _of_module(subject, trains, images)
    graph = functools.partial(interpreter.run, network.description[mode], images=images, draw=_numbers)
    errors = _errors(
        _observe(_stirred(subject, trains), lambda state: graph(network.tensors | state)), expected
    )
    if max(errors.values()) <= TOLERANCE:
        return
    noise = _errors(_of_module(subject, trains, images + NUDGE * torch.randn_like(images)), expected)
    for name, error in errors.items():
        kin = max(value for other, value in noise.items() if other.split()[0] == name.split()[0])
        if error > max(TOLERANCE, NUDGES_ALLOWED * kin):
            raise Refusal(
                f"the graph that was traced is not the module: in {'training' if trains else 'evaluation'}, "
                f"the {name} is off by {error:.2g} of its size. An autograd.Function, a counter or a branch "
                "on a tensor's values can cause that; write that part with plain operations"
            )


def check(subject: Subject, network: Network, size: Size) -> None:
    images = torch.randn(BATCH, 3, *size)
    for mode in MODES:
        with torch.set_grad_enabled(True):
            _check_mode(subject, network, mode, images)
