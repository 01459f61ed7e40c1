"""Detection data for tests: coloured rectangles, annotated as Pascal VOC or as COCO."""

import json
from pathlib import Path

import numpy as np
from harness import CLASSES
from PIL import Image

# Over the harness's tiny settings.
TINY_DETECTOR = {
    "run.task": "detect",
    "data.size": 32,
    "model.arch": None,
    "model.blocks": None,
    "model.stem_width": 4,
    "model.width": 8,
    "model.depth": 1,
    "optimizer.lr": 0.01,
    "augment.scale": [0.8, 1.2],
}
# Over those.
TINY_PYRAMID = {
    "data.size": 64,
    "model.arch": "fpn",
    "model.backbone": "resnet_small",
    "model.stem_width": None,
    "model.depth": None,
    "augment.mosaic": 0.3,
}


def element(name: str, *children) -> str:
    return f"<{name}>{''.join(map(str, children))}</{name}>"


def bndbox(box) -> str:
    return element("bndbox", *map(element, ("xmin", "ymin", "xmax", "ymax"), box))


def voc_object(name: str, box, extra: str = "") -> str:
    return element("object", element("name", name), extra, bndbox(box)) + "\n"


def voc_file(*objects: str, size=(0, 0)) -> str:
    stated = element("size", element("width", size[0]), element("height", size[1]))
    return element("annotation", "\n", stated, "\n", *objects) + "\n"


def coco_file(annotations: dict[str, dict]) -> str:
    """One annotation of a cat for each image's name."""
    return json.dumps(
        {
            "images": [{"id": name, "file_name": name} for name in annotations],
            "annotations": [{"image_id": name, "category_id": 1} | one for name, one in annotations.items()],
            "categories": [{"id": 1, "name": "cat"}],
        }
    )


def make_scenes(root: Path, split: str, count: int, seed: int) -> dict[str, list]:
    """Writes ImageSets/Main/SPLIT.txt and SPLIT.json over the same images, and returns each one's objects."""
    random = np.random.default_rng(seed)
    for folder in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    scenes = {}
    coco = {"images": [], "annotations": []}
    coco["categories"] = [{"id": 10 * (3 - k), "name": name} for k, name in enumerate(CLASSES)]
    for number in range(count):
        stem, (width, height) = f"{split}{number:03}", random.integers(48, 81, 2).tolist()
        pixels = random.normal(110, 12, (height, width, 3))
        scenes[stem] = []
        for half in range(2 if number % 7 < 6 else 0):
            k = int(random.integers(3))
            w, h = int(width * random.uniform(0.25, 0.45)), int(height * random.uniform(0.25, 0.5))
            x, y = half * width // 2 + int(random.integers(width // 2 - w)), int(random.integers(height - h))
            name, colour = list(CLASSES.items())[k]
            pixels[y : y + h, x : x + w] = colour
            scenes[stem].append((name, (x, y, x + w, y + h)))
            found = {"image_id": 500 - number, "category_id": 10 * (3 - k), "bbox": [x, y, w, h]}
            coco["annotations"].append(
                found | {"id": len(coco["annotations"]) + 1, "area": w * h, "iscrowd": 0}
            )
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            root / f"JPEGImages/{stem}.jpg", quality=95
        )
        objects = (voc_object(*labelled) for labelled in scenes[stem])
        (root / f"Annotations/{stem}.xml").write_text(voc_file(*objects, size=(width, height)))
        coco["images"].append(
            {"id": 500 - number, "file_name": f"{stem}.jpg", "width": width, "height": height}
        )
    (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(scenes))
    (root / f"{split}.json").write_text(json.dumps(coco))
    return scenes


def make_detection_data(root: Path) -> dict:
    """Returns the settings of a tiny run on it."""
    make_scenes(root, "train", 48, seed=1)
    make_scenes(root, "val", 15, seed=2)
    return TINY_DETECTOR | {
        f"data.{split}": root / f"ImageSets/Main/{split}.txt" for split in ("train", "val")
    }
