"""Data for semantic segmentation in tests: coloured rectangles on grey, with void along the top."""

from pathlib import Path

import numpy as np
from harness import CLASSES
from PIL import Image

NAMES = ["ground", *CLASSES]
VOID = 255

# Over the harness's tiny settings.
TINY_SEGMENTER = {
    "run.task": "semantic",
    "data.size": 32,
    "model.arch": "fpn",
    "model.backbone": "resnet_small",
    "optimizer.kind": "adam",
    "optimizer.lr": 0.01,
}


def make_split(folder: Path, count: int, seed: int) -> None:
    """Some images are smaller than the network's input, and most are larger."""
    random = np.random.default_rng(seed)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        height, width = random.integers(24, 73, 2)
        mask = np.zeros((height, width), np.uint8)
        for _ in range(3):
            y, x = random.integers(height // 2), random.integers(2 * width // 3)
            mask[y : y + height // 2, x : x + width // 3] = random.integers(1, len(NAMES))
        pixels = random.normal(np.array([(110, 110, 110), *CLASSES.values()])[mask], 12)
        mask[:2] = VOID
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            folder / f"images/{number:03}.jpg", quality=95
        )
        Image.fromarray(mask).save(folder / f"masks/{number:03}.png")


def make_masks(root: Path) -> dict:
    """Returns the settings of a tiny run on it."""
    make_split(root / "train", 48, seed=1)
    make_split(root / "val", 9, seed=2)
    (root / "classes.txt").write_text("\n".join(NAMES))
    return TINY_SEGMENTER | {"data.train": root / "train", "data.val": root / "val"}
