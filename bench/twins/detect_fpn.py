"""An anchor-free detector on a feature pyramid, with task-aligned assignment, in Millrace's names."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from twins import Recipe, spread
from twins.detect import random_objects
from twins.pyramid import Block, Pyramid, by_level

FINEST_LEVEL = 3
CALLED = 13
OBJECT, CROWD = 1, 2  # the last column of the truth, after the corners and the class


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    common = (
        (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    )
    return common / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - common)


@torch.no_grad()
def assign(logits: Tensor, boxes: Tensor, centres: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's scores, with -1 in a crowd, its box and its weight. Objects are axis 1."""
    corners, labels, roles = truth[:, :, None, :4], truth[..., 4].long(), truth[..., 5:]
    reach = (corners[..., 2:] - corners[..., :2]).clamp(min=2**FINEST_LEVEL) / 2
    holds = ((centres - (corners[..., :2] + corners[..., 2:]) / 2).abs() <= reach).all(-1)
    overlap = overlaps(corners, boxes[:, None]) * (holds & (roles == OBJECT))
    places = labels[..., None].expand_as(overlap)
    fit = logits.sigmoid().mT.gather(1, places) * overlap**6
    ranked = fit.topk(CALLED).values
    most, served = (overlap * (fit >= ranked[..., -1:])).max(1, keepdim=True)
    scaled = overlap.amax(2, keepdim=True) * fit / ranked[..., :1]
    weights = torch.where(most > 0, scaled.gather(1, served), 0)
    scores = torch.zeros_like(logits.mT).scatter_reduce(
        1, places, -(holds & (roles == CROWD)).to(fit), "amin"
    )
    own = places.gather(1, served)
    scores.scatter_(1, own, torch.where(most > 0, weights, scores.gather(1, own)))
    return scores.mT, truth[..., :4].gather(1, served.mT.expand(-1, -1, 4)), weights[:, 0]


class Twin(Pyramid):
    def __init__(self, recipe: Recipe, classes: int) -> None:
        super().__init__(recipe, FINEST_LEVEL)
        self.classes, width, blocks = classes, recipe["model"]["width"], range(recipe["model"]["blocks"])
        for name in ("class_tower", "box_tower"):
            towers = ((n, nn.Sequential(*(Block(width, width, 3) for _ in blocks))) for n in self.levels)
            self.fpn.add_module(name, by_level(towers))
        for name, channels, bias in (("classes", classes, recipe["model"]["heat_bias"]), ("boxes", 4, 0)):
            self.fpn.add_module(name, by_level((n, nn.Conv2d(width, channels, 1)) for n in self.levels))
            for layer in getattr(self.fpn, name).values():
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.constant_(layer.bias, bias)
        height, width = spread(recipe["data"]["size"], 2)
        grids = [
            torch.cartesian_prod(torch.arange(height >> n), torch.arange(width >> n)) for n in self.levels
        ]
        strides = torch.cat(
            [torch.full((len(grid), 1), 2.0**n) for n, grid in zip(self.levels, grids, strict=True)]
        )
        self.register_buffer("strides", strides, persistent=False)
        self.register_buffer("centres", (torch.cat(grids).flip(1) + 0.5) * strides, persistent=False)

    def cells(self, images: Tensor) -> Tensor:
        """[N, cells, classes + 4]"""
        maps = []
        for level, x in self.features(images).items():
            logits = self.predict(self.fpn.classes[level], self.fpn.class_tower[level](x))
            values = self.predict(self.fpn.boxes[level], self.fpn.box_tower[level](x))
            maps.append(torch.cat([logits, values], 1).flatten(2).mT)
        return torch.cat(maps, 1)

    def decode(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and corners in pixels."""
        logits, offsets, logarithms = cells.split([self.classes, 2, 2], -1)
        centres, halves = (
            self.centres + offsets * self.strides,
            2 * self.strides * logarithms.clamp(max=8).exp(),
        )
        return logits, torch.cat([centres - halves, centres + halves], -1)

    def losses(self, cells: Tensor, truth: Tensor) -> dict[str, Tensor]:
        logits, boxes = self.decode(cells)
        scores, aims, weights = assign(logits, boxes, self.centres, truth.to(cells))
        entropy = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
        busy, count = weights > 0, weights.sum().clamp(min=1)
        apart = torchvision.ops.generalized_box_iou_loss(boxes[busy], aims[busy])
        terms = {
            "score": ((logits.sigmoid() - scores).square() * entropy * (scores >= 0)).sum() / count,
            "box": (apart * weights[busy]).sum() / count,
        }
        total = sum(self.recipe["loss"][f"{name}_weight"] * term for name, term in terms.items())
        return {"loss": total} | {f"{name}_loss": term for name, term in terms.items()}

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return self.losses(self.cells(batch["image"]), batch["truth"])["loss"]


def random_batch(recipe: Recipe, classes: int, samples: int) -> dict[str, Tensor]:
    size = spread(recipe["data"]["size"], 2)
    objects = torch.tensor([random_objects(size, classes, 8) for _ in range(samples)])
    return {
        "image": torch.randint(256, (samples, *size, 3), dtype=torch.uint8),
        "truth": functional.pad(objects, (0, 1), value=OBJECT),
    }
