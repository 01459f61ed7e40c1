"""A pyramid decoder, with cross-entropy and Dice."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from twins import Recipe, spread
from twins.pyramid import Pyramid

IGNORED = 255


def pixel_loss(logits: Tensor, truth: Tensor, settings: dict[str, Any]) -> Tensor:
    """Of logits [N, K, H, W] and classes [N, H, W]."""
    classes, truth = logits.shape[1], truth.long()
    pixels = truth.flatten().bincount(minlength=IGNORED + 1)[:classes].to(logits.dtype)
    given = settings["class_weights"]
    weights = 1 / pixels.clamp(min=1) if given == "balanced" else logits.new_tensor(given) if given else None
    logarithms = logits.log_softmax(1)
    loss = settings["cross_entropy_weight"] * functional.nll_loss(
        logarithms, truth, weights, ignore_index=IGNORED
    )
    if not settings["dice_weight"]:
        return loss
    chances = logarithms.exp() * (truth != IGNORED)[:, None]
    places = truth.clamp(max=classes - 1)[:, None]
    found = pixels.new_zeros(classes).index_add(0, places.flatten(), chances.gather(1, places).flatten())
    dice = 2 * found / (chances.sum((0, 2, 3)) + pixels).clamp(min=1)
    return loss + settings["dice_weight"] * (1 - dice.sum() / (pixels > 0).sum())


class Twin(Pyramid):
    def __init__(self, recipe: Recipe, classes: int) -> None:
        super().__init__(recipe, finest_level=2)
        self.fpn.classes = nn.Conv2d(recipe["model"]["width"], classes, 1)

    def logits(self, images: Tensor) -> Tensor:
        coarse = self.predict(self.fpn.classes, self.features(images)["2"])
        return functional.interpolate(coarse, images.shape[1:3], mode="bilinear")

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return pixel_loss(self.logits(batch["image"]), batch["truth"], self.recipe["loss"])


def random_batch(recipe: Recipe, classes: int, samples: int) -> dict[str, Tensor]:
    size = spread(recipe["data"]["size"], 2)
    patches = torch.randint(classes + 1, (samples, 1, 8, 8), dtype=torch.uint8)
    truth = functional.interpolate(patches.masked_fill(patches == classes, IGNORED), size)[:, 0]
    return {"image": torch.randint(256, (samples, *size, 3), dtype=torch.uint8), "truth": truth}
