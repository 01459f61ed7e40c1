"""Watches a module run, and records what it does as steps.

PyTorch hands each operation to the tracer, which lets it run. One that has a rule is recorded, and any other
is broken into simpler ones. What depends on no live tensor is only run, and so folds into a constant.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from millrace import rules, steps
from millrace.errors import Refusal, Unsupported, place
from millrace.memory import Memory, block_of
from millrace.steps import RECORDING, Recording, Step
from millrace.subject import Outputs, Subject

Operator = Any  # an overload, such as torch.ops.aten.add.Tensor

# They read no tensor's elements.
SHAPE_ONLY = {f"{kind}_like" for kind in ("empty", "zeros", "ones", "full")}
SHAPE_ONLY |= {f"new_{kind}" for kind in ("empty", "empty_strided", "zeros", "ones", "full")}
SHAPE_ONLY |= {"empty", "empty_strided"}
# They hand elements to Python, which may branch on them.
REVEALING = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}


def _name(func: Operator) -> str:
    name: str = func.overloadpacket.__name__
    return name


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _all_arguments(func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """In the order of the operator's schema, with its defaults."""
    rest = func._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(argument.name, argument.default_value) for argument in rest)]


@functools.cache
def _decompositions() -> Any:
    return torch.export.default_decompositions()


def _in_simpler_terms(func: Operator) -> Callable[..., Any] | None:
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), composite):
        return functools.partial(func._op_dk, composite)
    if not func._schema.is_mutable:
        return _decompositions()[func] if func in _decompositions() else None  # noqa: SIM401 (it is lazy)
    if any(argument.name == "out" for argument in func._schema.arguments):
        return lambda *args, out, **kwargs: out.copy_(func.overloadpacket(*args, **kwargs))
    pure = getattr(torch.ops.aten, _name(func).removesuffix("_"), func.overloadpacket)
    if pure is func.overloadpacket:
        return None
    return lambda target, *args, **kwargs: target.copy_(pure(target, *args, **kwargs))


class Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.memory = Memory()
        self.called: list[str] = []  # the operation that the module called, and those that it is broken into

    def refuse(self, what: str) -> Refusal:
        return Refusal(f"{place(RECORDING.get().modules[-1])} {what}, which a network file cannot hold")

    def __torch_dispatch__(
        self, func: Operator, _: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = _name(func)
        if name in SHAPE_ONLY:
            result = func(*args, **kwargs)
            return result.zero_() if "empty" in name else result
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        is_live = is_random or any(map(self.memory.is_live, _tensors((args, kwargs))))
        if not is_live and not func.is_view:
            return func(*args, **kwargs)
        if name in REVEALING:
            raise self.refuse(f"reads a tensor's values into Python ({name})")
        if torch.Tag.inplace_view in func.tags:
            raise self.refuse(f"changes a tensor's shape in place ({name})")

        self.called.append(name)
        try:
            return self.follow(func, args, kwargs)
        finally:
            self.called.pop()

    def follow(self, func: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        rule = rules.find(func)
        if not rule and (simpler := _in_simpler_terms(func)):
            with self:
                result = simpler(*args, **kwargs)
            if result is not NotImplemented:
                return result

        call = Call(
            self.memory, self.called[0], rule, _all_arguments(func, args, kwargs), torch.is_grad_enabled()
        )
        if func._schema.is_mutable:
            for target in _tensors(args[0]):
                self.overwrite(target, call)
            return func(*args, **kwargs)
        result = func(*args, **kwargs)
        self.note(call, _tensors(result))
        return result

    def overwrite(self, target: Tensor, call: "Call") -> None:
        if self.memory.is_state(target):
            raise self.refuse(f"changes a parameter or a buffer ({call.name})")
        new = call.step([target], 0)
        if not call.has_gradient and self.memory.is_live(
            target
        ):  # autograd goes on as if nothing had changed
            old = self.memory.read(target)
            new = steps.add(old, steps.detach(steps.sub(new, old)))
        self.memory.write(target, new)

    def note(self, call: "Call", results: list[Tensor]) -> None:
        operands = _tensors(call.arguments)
        parent = next((x for x in operands if results and block_of(x) == block_of(results[0])), None)
        if parent is not None:
            for index, view in enumerate(results):
                if view is not parent:
                    self.memory.add_view(view, parent, functools.partial(call.step, results, index))
        elif results:
            for tensor, step in zip(results, call.steps(results), strict=True):
                self.memory.bind(tensor, step)


@dataclass
class Call:
    """One use of an operator. A view's is made again whenever its source has been overwritten."""

    memory: Memory
    name: str
    rule: rules.Rule | None
    arguments: list[Any]
    has_gradient: bool

    def operand(self, tensor: Tensor) -> Step:
        step = self.memory.read(tensor)
        step.is_truth = tensor.dtype == torch.bool
        return step

    def steps(self, results: list[Tensor]) -> list[Step]:
        made: list[Step] = []
        reason = self.name
        try:
            if self.rule:
                given = self.rule(
                    tuple(results[0].shape), *tree_map_only(Tensor, self.operand, self.arguments)
                )
                made = [given] if isinstance(given, Step) else list(given)
                reason = f"the second result of {self.name}"
        except Unsupported as detail:
            reason = f"{self.name} with {detail}"
        made += [steps.refused(tensor.shape, reason) for tensor in results[len(made) :]]
        for index, tensor in enumerate(results):
            if made[index].shape != tuple(tensor.shape):
                made[index] = steps.refused(tensor.shape, f"this form of {self.name}")
        return made if self.has_gradient else [steps.detach(step) for step in made]

    def step(self, results: list[Tensor], index: int) -> Step:
        return self.steps(results)[index]


@dataclass
class Trace:
    """A run of the module: the steps that matter, the image first and each after its inputs."""

    steps: list[Step]
    outputs: list[Step]
    spare_outputs: list[Step]  # such as an auxiliary head's; their steps are left out
    constants: dict[str, Tensor]


def ancestors(roots: list[Step], stop: Callable[[Step], bool] = lambda _: False) -> set[Step]:
    """The roots and all that they are made from, looking no further than the steps that `stop` picks."""
    found, pending = set(roots), list(roots)
    while pending:
        step = pending.pop()
        fresh = set() if stop(step) else {x for x in step.inputs if x and x not in found}
        found |= fresh
        pending += fresh
    return found


def _check(step: Step) -> None:
    fault = step.attributes["reason"] if step.op == "refused" else None
    if not fault and (step.rank > steps.MOST_AXES or 0 in step.shape):
        fault = f"a tensor of the shape {list(step.shape)}"
    if fault:
        raise Refusal(f"{place(step.module)} uses {fault}, which a network file cannot hold")


def _needed(recording: Recording, image: Step, outputs: list[Step]) -> list[Step]:
    """A tensor or a number comes just before its first reader, and counts as part of that one's module."""
    wanted = ancestors([*outputs, *(step for step in recording.steps if "batches" in step.attributes)])
    ordered = {image: None}
    for step in recording.steps:
        if step in wanted and (step.op not in ("tensor", "number") or step in outputs):
            _check(step)
            for leaf in step.inputs:
                if leaf and leaf not in ordered:
                    leaf.module = step.module
                    ordered[leaf] = None
            ordered[step] = None
    return list(ordered)


@contextlib.contextmanager
def _recorded(module: nn.Module) -> Iterator[Recording]:
    recording = Recording()

    def leave(*_: Any) -> None:
        recording.modules.pop()

    for name, part in module.named_modules():
        part.register_forward_pre_hook(lambda *_, name=name: recording.modules.append(name), prepend=True)
        part.register_forward_hook(leave)
    token = RECORDING.set(recording)
    try:
        yield recording
    finally:
        RECORDING.reset(token)


def trace(subject: Subject, module: nn.Module, images: Tensor) -> Trace:
    """Runs `module`, a copy of the subject's, which is of no further use."""
    tracer = Tracer()
    with _recorded(module) as recording:
        image = steps.make("image", images.shape)
        tracer.memory.bind(images, image)
        for name, tensor in subject.state_of(module).items():
            if tensor.is_floating_point():
                tracer.memory.bind(tensor, steps.make("tensor", tensor.shape, name=name), is_state=True)
        # Without autograd, PyTorch leaves `linear` and attention whole. The flag still shows `no_grad`.
        with torch.inference_mode():
            with torch.enable_grad(), tracer:
                results: Outputs = subject.run(module, images)
            outputs, spare = ([tracer.memory.read(x) for x in part] for part in results)
    return Trace(_needed(recording, image, outputs), outputs, spare, recording.constants)
