"""How a network's images were prepared when it was trained, as each library publishes that."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from millrace.errors import Refusal

USUAL_SIDE = 224
MOST_SIDE = 8192
PILLOW_BICUBIC = 3


@dataclass
class Preprocessing:
    """These become the defaults of a run's keys under [data]. None leaves a key its usual default."""

    size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None

    def sides(self, chosen: int | Sequence[int] | None) -> tuple[int, int]:
        size = next(size for size in (chosen, self.size, USUAL_SIDE) if size is not None)
        sides = [size] if isinstance(size, int) else list(size)
        if len(sides) not in (1, 2) or not all(1 <= side <= MOST_SIDE for side in sides):
            raise Refusal(f"the size {size} is neither one side nor height and width, from 1 to {MOST_SIDE}")
        return sides[0], sides[-1]

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None and key != "size"}


def _filter(is_bicubic: bool) -> str:
    return "bicubic" if is_bicubic else "bilinear"


def of_timm(module: Any) -> Preprocessing:
    config = getattr(module, "pretrained_cfg", None)
    if not config:
        return Preprocessing()
    built_for = getattr(getattr(module, "patch_embed", None), "img_size", None)
    size = built_for if isinstance(built_for, tuple) else config["input_size"][1:]
    is_bicubic = config.get("interpolation") == "bicubic"
    return Preprocessing(
        size, config["mean"], config["std"], min(config.get("crop_pct") or 0.875, 1), _filter(is_bicubic)
    )


def of_torchvision(weights: Any) -> Preprocessing:
    transform = weights.transforms()
    crop = getattr(transform, "crop_size", None)
    fraction = min(crop[0] / transform.resize_size[0], 1) if crop else None
    is_bicubic = transform.interpolation.value == "bicubic"
    return Preprocessing(
        crop or transform.resize_size, transform.mean, transform.std, fraction, _filter(is_bicubic)
    )


def _sides(size: int | dict[str, int]) -> list[int]:
    if isinstance(size, int):
        return [size, size]
    return [size.get(side) or size["shortest_edge"] for side in ("height", "width")]


def of_transformers(config: dict[str, Any]) -> Preprocessing:
    """From preprocessor_config.json."""
    resized = _sides(config.get("size", USUAL_SIDE))
    crops = config.get("do_center_crop", True) and "crop_size" in config
    size = _sides(config["crop_size"]) if crops else resized
    fraction = config.get("crop_pct") or min(size[0] / resized[0], 1)
    normalises = config.get("do_normalize", True)
    mean, std = (config.get("image_mean"), config.get("image_std")) if normalises else ([0] * 3, [1] * 3)
    return Preprocessing(size, mean, std, fraction, _filter(config.get("resample") == PILLOW_BICUBIC))
