"""Networks of the families that people use, imported with random weights, against their own libraries.

DRAW=SEED:COUNT in the environment also tries that many of timm's small models, each of a family that is not
listed here.
"""

import os
import random

import pytest
import torch
import torchvision
from imports import CLASSES, assert_alike, imported
from torch import nn
from torch.nn import functional

TORCHVISION = """
    resnet18 alexnet vgg11 squeezenet1_1 resnext50_32x4d wide_resnet50_2 googlenet inception_v3 mnasnet0_5
    mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_5 efficientnet_b0 efficientnet_v2_s regnet_y_400mf
    convnext_tiny vit_b_32 swin_t swin_v2_t maxvit_t densenet121 fcn_resnet50 deeplabv3_mobilenet_v3_large
    lraspp_mobilenet_v3_large
"""
TIMM = """
    convnext_atto convnextv2_atto vit_tiny_patch16_224 deit_tiny_distilled_patch16_224
    vit_small_patch14_dinov2 vit_small_patch14_reg4_dinov2 vit_small_patch16_dinov3 eva02_tiny_patch14_224
    beit_base_patch16_224 swin_tiny_patch4_window7_224 swinv2_tiny_window8_256 maxvit_pico_rw_256
    coatnet_pico_rw_224 efficientnet_b0 efficientnetv2_rw_t tf_efficientnet_b0 mobilenetv3_small_050
    mobilenetv4_conv_small regnety_002 resnetv2_50x1_bit dm_nfnet_f0 seresnext26d_32x4d densenet121
    mixer_s32_224 levit_128s tiny_vit_5m_224 fastvit_t8 mobilevit_xxs resnet18
"""
FAMILIES = [
    *(f"torchvision:{name}" for name in TORCHVISION.split()),
    *(f"timm:{name}" for name in TIMM.split()),
    "plain:unet",
    "smp:Unet",
    "smp:DeepLabV3Plus",
    "transformers:Dinov2",
    "transformers:ViT",
    "transformers:Segformer",
]
QUICK = """
    torchvision:squeezenet1_1 torchvision:shufflenet_v2_x0_5 torchvision:lraspp_mobilenet_v3_large
    timm:convnextv2_atto timm:deit_tiny_distilled_patch16_224 timm:eva02_tiny_patch14_224 timm:levit_128s
    timm:mobilenetv3_small_050 timm:mixer_s32_224 timm:regnety_002 plain:unet transformers:Segformer
"""
SIDES = {
    "inception_v3": 299,
    "dm_nfnet_f0": 192,
    **dict.fromkeys(["swinv2_tiny_window8_256", "maxvit_pico_rw_256", "fastvit_t8", "mobilevit_xxs"], 256),
}
# Its four large max pools have a tie within rounding in nearly every batch of three.
BATCHES = {"inception_v3": 2}


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 16), self.block(16, 32), self.block(32, 64)])
        self.grow = nn.ModuleList([nn.ConvTranspose2d(64, 32, 2, 2), nn.ConvTranspose2d(32, 16, 2, 2)])
        self.up = nn.ModuleList([self.block(64, 32), self.block(32, 16)])
        self.head = nn.Conv2d(16, CLASSES, 1)

    @staticmethod
    def block(inputs, outputs):
        layers = [
            (nn.Conv2d(n, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())
            for n in (inputs, outputs)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x):
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


def from_torchvision(name):
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    if name.startswith(("fcn", "deeplab", "lraspp")):
        options = {"weights_backbone": None} | ({} if name.startswith("lraspp") else {"aux_loss": True})
    return torchvision.models.get_model(name, num_classes=CLASSES, **options)


def from_timm(name):
    timm = pytest.importorskip("timm")
    options = {"num_classes": CLASSES, "drop_rate": 0.1} | ({"img_size": 224} if "dino" in name else {})
    try:
        return timm.create_model(name, drop_path_rate=0.1, **options)
    except TypeError:  # it has no drop-path
        return timm.create_model(name, **options)


def from_smp(name):
    return getattr(pytest.importorskip("segmentation_models_pytorch"), name)(
        "resnet18", encoder_weights=None, classes=CLASSES
    )


def from_transformers(name):
    library = pytest.importorskip("transformers")
    small = {"hidden_size": 384, "num_attention_heads": 6}
    task, options = {
        "Dinov2": ("ImageClassification", {"image_size": 518, "drop_path_rate": 0.1, **small}),
        "ViT": ("ImageClassification", {"intermediate_size": 1536, **small}),
        "Segformer": ("SemanticSegmentation", {}),
    }[name]
    return getattr(library, f"{name}For{task}")(
        getattr(library, f"{name}Config")(num_labels=CLASSES, **options)
    )


MAKERS = {
    "torchvision": from_torchvision,
    "timm": from_timm,
    "plain": lambda _: UNet(),
    "smp": from_smp,
    "transformers": from_transformers,
}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=[] if name in QUICK.split() else pytest.mark.long) for name in FAMILIES],
)
def test_a_family(millrace, tmp_path, family):
    library, name = family.split(":")
    size = (SIDES.get(name, 224),) * 2
    assert_alike(millrace, imported(MAKERS[library](name), size, tmp_path), size, BATCHES.get(name, 3))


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
