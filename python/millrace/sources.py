"""Makes the module that `launch import` names. A library is imported only if it is the source."""

import importlib
import inspect
import runpy
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from millrace import preprocessing
from millrace.errors import Refusal
from millrace.preprocessing import Preprocessing

# A backbone that was published without a classifier gets one, which a run then fits to its classes.
PLACEHOLDER_CLASSES = 2


@dataclass
class Order:
    size: tuple[int, ...] | None
    classes: int | None
    features: bool
    random: bool
    options: dict[str, Any]  # for the function that builds the module


@dataclass
class Made:
    module: Any
    preprocessing: Preprocessing | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


def _from_timm(name: str, order: Order) -> Made:
    timm = importlib.import_module("timm")
    options = {"pretrained": not order.random, **order.options}
    if order.features:
        options["features_only"] = True
    elif order.classes:
        options["num_classes"] = order.classes
    try:
        sized = {"img_size": order.size[0] if len(order.size) == 1 else order.size} if order.size else {}
        module = timm.create_model(name, **sized | options)
    except TypeError:  # it is not built for a size
        module = timm.create_model(name, **options)
    if not order.features and module.num_classes == 0:
        module.reset_classifier(PLACEHOLDER_CLASSES)
    return Made(module)


def _from_torchvision(name: str, order: Order) -> Made:
    models = importlib.import_module("torchvision.models")
    build = models.get_model_builder(name)
    weights = models.get_model_weights(name)[order.options.pop("weights", "DEFAULT")]
    options = {"weights": None if order.random else weights, **order.options}
    if "weights_backbone" in inspect.signature(build).parameters:
        options["weights_backbone"] = None
    published = preprocessing.of_torchvision(weights) if hasattr(weights.transforms(), "mean") else None
    return Made(build(**options), published)


def _from_transformers(name: str, order: Order) -> Made:
    library = importlib.import_module("transformers")
    options = order.options | ({"num_labels": order.classes} if order.classes else {})
    config = library.AutoConfig.from_pretrained(name, **options)
    family = library.AutoModelForImageClassification
    if order.features:
        family = library.AutoBackbone
        config.out_features = getattr(config, "stage_names", [None])[1:] or None
    elif any(kind.endswith("SemanticSegmentation") for kind in config.architectures or []):
        family = library.AutoModelForSemanticSegmentation
    module = family.from_config(config)
    if not order.random:
        module = type(module).from_pretrained(name, config=config, ignore_mismatched_sizes=True)

    try:
        published = preprocessing.of_transformers(
            library.ImageProcessingMixin.get_image_processor_dict(name)[0]
        )
    except OSError:
        published = Preprocessing()
        print(f"{name} publishes no preprocessing, so set data.mean and data.std for it", file=sys.stderr)
    is_own_size = set(published.sides(order.size)) == {getattr(config, "image_size", None)}
    resizes = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters and not is_own_size
    return Made(module, published, {"interpolate_pos_encoding": True} if resizes else {})


def _from_file(path: Path, function: str, order: Order) -> Made:
    if not path.is_file():
        raise Refusal(f"{path}: no such file")
    sys.path.insert(0, str(path.resolve().parent))
    build = runpy.run_path(str(path), run_name=path.stem).get(function)
    if not callable(build):
        raise Refusal(f"{path} has no function {function}")
    return Made(build(**order.options))


LIBRARIES = {"timm": _from_timm, "torchvision": _from_torchvision, "hf": _from_transformers}


def make(source: str, order: Order) -> Made:
    library, _, name = source.partition(":")
    path, _, function = source.rpartition(":")
    if path.endswith(".py"):
        return _from_file(Path(path), function, order)
    if library not in LIBRARIES or not name:
        raise Refusal(
            f'"{source}" is no source; write timm:NAME, torchvision:NAME, hf:OWNER/NAME or FILE.py:FUNCTION'
        )
    try:
        return LIBRARIES[library](name.removeprefix("//"), order)
    except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
        remedy = "" if order.random else "\nIf only its weights are out of reach, --random does without them"
        raise Refusal(f"cannot make {source}: {error}{remedy}") from error
