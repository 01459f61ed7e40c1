"""What the twins of `model.arch = "fpn"` share: a feature pyramid on torchvision's ResNet."""

from collections.abc import Iterable

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from twins import Recipe

COARSEST_LEVEL = 5  # a level's stride is 2 to its power


class Block(nn.Module):
    def __init__(self, before: int, after: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
        self.bn = nn.BatchNorm2d(after)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.bn(self.conv(x)))


def by_level(modules: Iterable[tuple[int, nn.Module]]) -> nn.ModuleDict:
    return nn.ModuleDict({str(level): module for level, module in modules})


class Pyramid(nn.Module):
    def __init__(self, recipe: Recipe, finest_level: int) -> None:
        super().__init__()
        self.recipe, self.levels = recipe, range(finest_level, COARSEST_LEVEL + 1)
        backbone = torchvision.models.get_model(recipe["model"]["backbone"])
        for name, child in list(backbone.named_children())[:-2]:
            self.add_module(name, child)
        width, deepest = recipe["model"]["width"], backbone.fc.in_features
        self.fpn = nn.Module()
        self.fpn.lateral = by_level((n, Block(deepest >> COARSEST_LEVEL - n, width, 1)) for n in self.levels)
        self.fpn.mix = by_level((n, Block(width, width, 3)) for n in self.levels)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(recipe["data"][key]), persistent=False)

    def features(self, images: Tensor) -> dict[str, Tensor]:
        """By level, the finest first."""
        x = images.to(self.mean.dtype).sub_(self.mean).div_(self.std).permute(0, 3, 1, 2)
        stages = [self.maxpool(self.relu(self.bn1(self.conv1(x))))]
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            stages.append(layer(stages[-1]))
        mixed: dict[str, Tensor] = {}
        for level in reversed(self.levels):
            x = self.fpn.lateral[str(level)](stages[level - 1])
            if mixed:
                x = x + functional.interpolate(mixed[str(level + 1)], x.shape[2:])
            mixed[str(level)] = self.fpn.mix[str(level)](x)
        return dict(reversed(mixed.items()))

    def predict(self, layer: nn.Module, x: Tensor) -> Tensor:
        """The last layer is never narrowed."""
        with torch.autocast(x.device.type, enabled=False):
            return layer(x.to(self.mean.dtype))
