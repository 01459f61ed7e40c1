"""From a module to a network file."""

import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from millrace import survey
from millrace.check import check
from millrace.description import Network, describe
from millrace.errors import Refusal
from millrace.preprocessing import Preprocessing, of_timm
from millrace.sizes import Json
from millrace.subject import Subject

METADATA_KEY = "network"


def check_replaceable(file: Path) -> None:
    """Only an earlier network file may be, or the empty file that mktemp leaves."""
    if not file.exists() or (file.is_file() and file.stat().st_size == 0):
        return
    with contextlib.suppress(SafetensorError, OSError), safe_open(file, "pt") as old:
        if METADATA_KEY in (old.metadata() or {}) and "settings" not in old.metadata():
            return
    raise Refusal(f"{file} is not a network file, and would be lost; write to another name")


def _write(network: Network, file: Path) -> None:
    for name, tensor in network.tensors.items():
        if network.description["tensors"][name]["role"] != "constant" and not tensor.isfinite().all():
            raise Refusal(f"{name} has NaN or infinite values")
    text = json.dumps(network.description, separators=(",", ":"), allow_nan=False)
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
        whole = Path(folder, file.name)
        whole.touch()
        mode = whole.stat().st_mode  # the user's own, which the library does not keep
        save_file(network.tensors, whole, {METADATA_KEY: text})
        whole.chmod(mode)
        with whole.open("rb") as written:
            os.fsync(written.fileno())
        whole.replace(file)


def _first_survey(subject: Subject, size: survey.Size, features: bool) -> survey.Survey:
    try:
        if features:
            subject.tap_features(size)
        return survey.at_one_size(subject, size)
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise Refusal(
            f"the module fails on a batch of images [N, 3, {size[0]}, {size[1]}]: {error}"
        ) from error


def _convert(subject: Subject, fixed: survey.Survey, source: str, preprocessing: Json) -> Network:
    network = describe(subject, fixed, source, preprocessing)
    free = survey.at_other_sizes(subject, fixed)
    if free and free.unseen_size:
        with contextlib.suppress(Exception):  # what held at the traced sizes was chance
            wider = describe(subject, free, source, preprocessing)
            check(subject, wider, free.unseen_size)
            return wider
    check(subject, network, fixed.size)
    return network


def export(
    module: nn.Module,
    file: str | os.PathLike[str],
    size: int | Sequence[int] | None = None,
    *,
    classes: int | None = None,
    features: bool = False,
    preprocessing: Preprocessing | None = None,
    source: str | None = None,
    arguments: dict[str, Any] | None = None,
) -> Json:
    """Writes the network file of a module that takes images [N, 3, H, W], and returns its description.

    size: one side, or height and width. By default the published one, or else 224.
    classes: gives the last layer that many outputs, afresh. A run does that by itself.
    features: keeps the feature maps in the place of the classifier.
    preprocessing: what a run takes as its default. A module of timm's knows its own.
    source: what messages call the network.
    arguments: keywords for the module's forward.

    Raises Refusal if the module does what a network file cannot hold. The module is not changed.
    """
    if not isinstance(module, nn.Module):
        raise Refusal(f"a {type(module).__name__} is no torch.nn.Module")
    check_replaceable(Path(file))
    preprocessing = preprocessing or of_timm(module)
    sides = preprocessing.sides(size)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        subject = Subject(module, arguments or {})
        fixed = _first_survey(subject, sides, features)
        if classes and not features and fixed.traces[0]["infer"].outputs[0].shape[1:2] != (classes,):
            if not fixed.fits_classes:
                raise Refusal(f"the module's last layer cannot be resized; build it with {classes} classes")
            subject.module = subject.copy(trains=True, classes=classes)
            fixed = _first_survey(subject, sides, features)
        network = _convert(subject, fixed, source or type(module).__name__, preprocessing.settings())
    _write(network, Path(file))
    return network.description
