"""The module that is being converted: copies of it to run, and which of its results count."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from millrace.errors import Refusal

# Where libraries put the result that is trained, among others.
MAIN_KEYS = ("logits", "out", "feature_maps")


class Outputs(NamedTuple):
    main: list[Tensor]
    spare: list[Tensor]


def _copy(module: nn.Module, replacements: dict[int, Tensor]) -> nn.Module:
    """With these tensors in the place of those that have these ids."""
    for part in module.modules():  # `deepcopy` refuses results that a module has kept
        replacements |= {
            id(x): x.detach() for x in vars(part).values() if isinstance(x, Tensor) and x.grad_fn
        }
    return copy.deepcopy(module, replacements)


def _plain(tensor: Tensor) -> Tensor:
    """In memory of its own on the CPU, and in fp32 if it is real."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    values = tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    return nn.Parameter(values, tensor.is_floating_point()) if isinstance(tensor, nn.Parameter) else values


def _tensors(result: Any) -> list[Tensor]:
    parts = list(result.values()) if isinstance(result, Mapping) else result
    return [leaf for leaf in tree_leaves(parts) if isinstance(leaf, Tensor)]


def _as_map(x: Any, size: tuple[int, ...]) -> Tensor | None:
    """As [N, C, H, W], if it is a map of an image of that size, with its channels first or last."""

    def covers(sides: tuple[int, ...]) -> bool:
        strides = [whole / side for whole, side in zip(size, sides, strict=True)]
        return min(sides) > 1 and min(strides) >= 1 and max(strides) < 1.3 * min(strides)

    if not isinstance(x, Tensor) or x.dim() != 4:
        return None
    return x if covers(x.shape[2:]) else x.permute(0, 3, 1, 2) if covers(x.shape[1:3]) else None


class Subject:
    """The user's module is only read."""

    def __init__(self, module: nn.Module, arguments: dict[str, Any]) -> None:
        self.module = _copy(module, {id(x): _plain(x) for x in (*module.parameters(), *module.buffers())})
        self.arguments = arguments  # for its forward, after the images
        self.frozen = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}
        self.heads: list[str] = []
        self.taps: list[str] | None = None  # the modules whose results are the features; "" is the whole
        self.channels_last: list[bool] = []  # of each of those results
        for name, part in module.named_modules():
            if isinstance(part, nn.modules.batchnorm._BatchNorm) and part.momentum is None:
                raise Refusal(f"the module {name} has momentum=None; give it a number, such as 0.1")

    @staticmethod
    def state_of(module: nn.Module) -> dict[str, Tensor]:
        """What `state_dict` has, with a shared tensor under its first name alone."""
        first_names: dict[int, tuple[str, Tensor]] = {}
        for name, tensor in module.state_dict(keep_vars=True).items():
            if not isinstance(tensor, Tensor):
                raise Refusal(f"{name} in the module's state_dict is no tensor")
            first_names.setdefault(id(tensor), (name, tensor))
        return dict(first_names.values())

    def head_parameters(self) -> list[nn.Parameter]:
        return [x for head in self.heads for x in self.module.get_submodule(head).parameters(recurse=False)]

    def copy(self, trains: bool, classes: int | None = None) -> nn.Module:
        """It shares the parameters, but for new heads if `classes` is given."""
        parameters = {id(x): x for x in self.module.parameters()}
        for old in self.head_parameters() if classes else []:
            bound = math.prod(old.shape[1:]) ** -0.5 if old.dim() > 1 else 0
            parameters[id(old)] = nn.Parameter(torch.empty(classes, *old.shape[1:]).uniform_(-bound, bound))
        module = _copy(self.module, parameters)
        module.train()  # which empties caches
        module.train(trains)
        return module

    def run(self, module: nn.Module, images: Tensor) -> Outputs:
        if self.taps is None:
            result = module(images, **self.arguments)
            main, *_ = self._main(result)
            return Outputs([main], [x for x in _tensors(result) if x is not main])
        results = self._results_of(module, images, self.taps)
        maps = [x for name in self.taps for x in self._main(results[name])]
        return Outputs(
            [x.permute(0, 3, 1, 2) if last else x for x, last in zip(maps, self.channels_last, strict=True)],
            [],
        )

    @staticmethod
    def _main(result: Any) -> list[Tensor]:
        if isinstance(result, Mapping):
            result = next((result[key] for key in MAIN_KEYS if key in result), result)
        if not _tensors(result):
            raise Refusal(f"the module returns a {type(result).__name__} with no tensor in it")
        return _tensors(result)

    def _results_of(self, module: nn.Module, images: Tensor, names: list[str]) -> dict[str, Any]:
        """In the order in which the modules end. Tensors are copied, as later modules may work in place."""
        results: dict[str, Any] = {}
        for name in names:
            module.get_submodule(name).register_forward_hook(
                lambda _, __, y, name=name: results.update({name: y.clone() if isinstance(y, Tensor) else y})
            )
        module(images, **self.arguments)
        return results

    @torch.no_grad()
    def tap_features(self, size: tuple[int, int]) -> None:
        """The maps that the module returns, or else at each stride the last result of its outermost parts."""
        module = self.copy(trains=False)
        results = self._results_of(
            module, torch.zeros(1, 3, *size), [name for name, _ in module.named_modules()]
        )
        maps = self._main(results.pop(""))
        self.taps = [""]
        if any(_as_map(x, size) is None for x in maps):
            by_level: dict[int, str] = {}
            for name in sorted(results, key=lambda name: -name.count(".")):
                if (found := _as_map(results[name], size)) is not None:
                    by_level[round(math.log2(size[0] / found.shape[2]))] = name
            self.taps = [name for level, name in sorted(by_level.items()) if level > 0]
            maps = [results[name] for name in self.taps]
        if not maps:
            raise Refusal("no part of the module gives a feature map; have it return its maps as a list")
        self.channels_last = [_as_map(x, size) is not x for x in maps]
