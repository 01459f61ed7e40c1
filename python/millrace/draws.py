"""Gives a module chosen numbers in the place of its random ones, to compare it with its graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# From a draw's salt and shape to numbers from [0, 1). Salts count the draws of a forward pass.
Draw = Callable[[int, tuple[int, ...]], Tensor]


class GivenDraws(TorchDispatchMode):
    """It mirrors rules/chance.py."""

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self.draw = draw
        self.salt = 0

    def __torch_dispatch__(
        self, func: Any, _: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if name not in ("rand", "rand_like", "uniform_", "bernoulli_", "bernoulli"):
            return func(*args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        numbers = self.draw(self.salt, tuple(result.shape))
        self.salt += 1
        if name == "uniform_":
            low, high = args[1] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
            numbers = numbers * (high - low) + low
        elif name.startswith("bernoulli"):
            chance = args[1] if len(args) > 1 else 0.5 if name == "bernoulli_" else args[0]
            numbers = numbers.float() < torch.as_tensor(chance, dtype=torch.float32)
        return result.copy_(numbers)
