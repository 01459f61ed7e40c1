"""The runs that chaos.py disturbs. A task's recipe writes its data under `root` and returns its settings,
which go over the harness's tiny ones (None removes one). It should use all the state that the task has."""

from pathlib import Path

import numpy as np
from detection import TINY_PYRAMID, make_detection_data
from harness import make_class_folders
from masks import make_masks
from videos import make_videos

# Colours this close keep the score moving, so the best checkpoint changes often and is seldom the last.
SIMILAR_CLASSES = {"a": (120, 124, 128), "b": (124, 128, 120), "c": (128, 120, 124)}

# What a classifier may add to that. The size grows, and the rest of the network joins the head, within a run.
WHOLE_RECIPE = {
    "data.balance": True,
    "data.interpolation": "bicubic",
    "augment.train_size": [8, 24],
    "augment.grow_epochs": 3,
    "augment.policy": "rand",
    "augment.rotation": 10,
    "augment.hue": 0.02,
    "augment.grey": 0.1,
    "augment.blur": 0.2,
    "augment.erase": 0.3,
    "augment.erase_fill": "noise",
    "augment.mixup": 0.8,
    "augment.cutmix": 1,
    "model.ema": 0.8,
    "model.recompute": True,
    "loss.class_weights": [1, 2, 1.5],
    "loss.label_smoothing": 0.1,
    "optimizer.kind": "adamw",
    "optimizer.lr": 0.005,
    "optimizer.layer_decay": 0.8,
    "optimizer.decay_norm_bias": False,
    "optimizer.head_epochs": 1.5,
    "validate.patience": 12,
}

# The coarsest map of a tiny pyramid has one cell, so each pass of each rank needs two samples.
DIVIDED = {"data.batch": 13, "data.accumulate": 2, "data.threads": 2}


def classify(root: Path) -> dict:
    make_class_folders(root / "train", per_class=30, seed=1, classes=SIMILAR_CLASSES)
    make_class_folders(root / "val", per_class=31, seed=2, classes=SIMILAR_CLASSES)
    (root / "train" / "a" / "empty.jpg").touch()
    return {
        "data.train": root / "train",
        "data.val": root / "val",
        "data.accumulate": 2,
        "data.threads": 2,
        "data.pixel_range": [20, 235],
        "augment.brightness": 0.1,
        "model.dropout": 0.1,
        "checkpoint.best": "val/loss",
    }


def multilabel(root: Path) -> dict:
    random = np.random.default_rng(0)
    images = sorted(make_class_folders(root / "images", per_class=50).glob("*/*.jpg"))
    lines = [
        f"{path.relative_to(root)},{path.parent.name} {random.choice(['odd', 'even'])}" for path in images
    ]
    (root / "tags.csv").write_text("\n".join(["path,tags", *lines]))
    return {
        "run.task": "multilabel",
        "data.train": root / "tags.csv",
        "data.val_fraction": 0.4,
        "optimizer.kind": "adamw",
        "optimizer.lr": 0.002,
    }


def detect(root: Path) -> dict:
    return make_detection_data(root) | {
        "augment.sizes": [24, 32, 40],
        "model.stacks": 2,
        "data.accumulate": 2,
    }


def detect_fpn(root: Path) -> dict:
    more = {"data.size": 32, "augment.sizes": [32, 64], "augment.mosaic": 0.6, "augment.mosaic_until": 0.5}
    settings = make_detection_data(root) | TINY_PYRAMID | more | DIVIDED
    (root / "JPEGImages" / "train003.jpg").write_text("no image")
    return settings


def semantic(root: Path) -> dict:
    more = {"data.short_side": 40, "augment.brightness": 0.1} | DIVIDED
    settings = make_masks(root) | more | {"loss.dice_weight": 1, "loss.class_weights": "balanced"}
    (root / "train" / "masks" / "003.png").write_text("no mask")
    return settings


def compress(root: Path) -> dict:
    make_class_folders(root / "train", per_class=4, seed=1)
    make_class_folders(root / "val", per_class=1, seed=2)
    return {
        "run.task": "compress",
        "data.train": root / "train",
        "data.val": root / "val",
        "data.size": 64,
        "data.batch": 3,
        "augment.flip": 0.5,
        "model.arch": None,
        "model.latents": 8,
        "optimizer.lr": 0.002,
    }


def segment(root: Path) -> dict:
    settings = {"model.sync_bn": True, "loss.hardest": 0.25, "augment.channel_gain": 0.2, "data.batch": 4}
    return make_videos(root) | settings | {"data.mask_objects": [1, 2]}


def contrast(root: Path) -> dict:
    random = np.random.default_rng(0)
    for split, count in (("train", 10), ("val", 4)):
        for name, sides in (("flat", (1, 1, 0.1)), ("tall", (0.2, 0.2, 1))):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                np.save(root / split / name / f"{number}.npy", random.random((9 + 9 * number, 3)) * sides)
        (root / split / "flat" / "empty.ply").touch()
    np.save(root / "val" / "flat" / "point.npy", np.ones((1, 3)))
    np.save(root / "train" / "holes.npy", np.vstack([random.random((30, 6)), np.full((2, 6), np.nan)]))
    return {
        "run.task": "contrast",
        "data.train": root / "train",
        "data.val": root / "val",
        "data.size": None,
        "data.points": 24,
        "data.accumulate": 2,
        "data.batch": 11,
        "data.threads": 2,
        "augment.cuboid_points": 20,
        "model.arch": "pointnet2_unet",
        "model.width": None,
        "model.blocks": None,
        "model.embedding": 8,
        "model.key_momentum": 0.9,
        "points.centres": [8, 6, 4, 2],
        "points.neighbours": 3,
        "points.width": 0.0625,
        "voxels.size": 0.15,
        "voxels.widths": [4, 8],
        "voxels.blocks": [1],
        "voxels.up_width": 8,
        "voxels.up_blocks": 1,
        "loss.queue": 30,
        "checkpoint.best": "val/loss",
    }


RECIPES = {
    "classify": classify,
    "multilabel": multilabel,
    "detect": detect,
    "detect-fpn": detect_fpn,
    "semantic": semantic,
    "compress": compress,
    "segment": segment,
    "contrast": contrast,
}
