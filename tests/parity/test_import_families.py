"""Networks of the families that people use, imported with random weights, against their own libraries.

DRAW=SEED:COUNT in the environment also tries that many of timm's small models, each of a family that is not
listed here.
"""

import os
import random

import pytest
import torch
from imports import assert_alike, imported
from twins.families import CLASSES, FAMILIES, TIMM, build, from_timm, side_of

QUICK = """
    torchvision:squeezenet1_1 torchvision:shufflenet_v2_x0_5 torchvision:lraspp_mobilenet_v3_large
    timm:convnextv2_atto timm:deit_tiny_distilled_patch16_224 timm:eva02_tiny_patch14_224 timm:levit_128s
    timm:mobilenetv3_small_050 timm:mixer_s32_224 timm:regnety_002 plain:unet transformers:Segformer
"""
# Its four large max pools have a tie within rounding in nearly every batch of three.
BATCHES = {"torchvision:inception_v3": 2}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=[] if name in QUICK.split() else pytest.mark.long) for name in FAMILIES],
)
def test_a_family(millrace, tmp_path, family):
    try:
        model = build(family)
    except ModuleNotFoundError as missing:
        pytest.skip(str(missing))
    size = (side_of(family),) * 2
    assert_alike(millrace, imported(model, size, tmp_path), size, BATCHES.get(family, 3))


# ---- Models drawn at random ----

MOST_PARAMETERS = 30e6
MOST_SIDE = 256


def is_small(timm, name):
    config = timm.models.get_pretrained_cfg(name)
    if name.startswith("test_") or max(config.input_size[1:]) > MOST_SIDE:
        return False
    try:
        with torch.device("meta"):
            model = timm.create_model(name, num_classes=CLASSES)
    except (RuntimeError, NotImplementedError):  # it computes with its tensors as it is built
        model = timm.create_model(name, num_classes=CLASSES)
    return sum(parameter.numel() for parameter in model.parameters()) <= MOST_PARAMETERS


def drawn():
    """A family is one of timm's source files."""
    if "DRAW" not in os.environ:
        return []
    import timm

    seed, count = map(int, os.environ["DRAW"].split(":"))
    chance = random.Random(seed)
    families = [
        name for name in timm.list_modules() if not set(timm.list_models(module=name)) & set(TIMM.split())
    ]
    chosen = []
    for family in chance.sample(families, len(families)):
        names = timm.list_models(module=family)
        if len(chosen) < count:
            chosen += [
                name
                for name in [next((x for x in chance.sample(names, len(names)) if is_small(timm, x)), None)]
                if name
            ]
    return chosen


if DRAWN := drawn():

    @pytest.mark.timeout(1800)
    @pytest.mark.parametrize("name", DRAWN)
    def test_a_drawn_model(millrace, tmp_path, name):
        model = from_timm(name)
        size = tuple(model.pretrained_cfg["input_size"][1:])
        assert_alike(millrace, imported(model, size, tmp_path), size)
