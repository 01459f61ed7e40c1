"""Networks of the families that people use, as their own libraries build them, with random weights."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 10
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
SIDES = {
    "inception_v3": 299,
    "dm_nfnet_f0": 192,
    **dict.fromkeys(["swinv2_tiny_window8_256", "maxvit_pico_rw_256", "fastvit_t8", "mobilevit_xxs"], 256),
}


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 16), self.block(16, 32), self.block(32, 64)])
        self.grow = nn.ModuleList([nn.ConvTranspose2d(64, 32, 2, 2), nn.ConvTranspose2d(32, 16, 2, 2)])
        self.up = nn.ModuleList([self.block(64, 32), self.block(32, 16)])
        self.head = nn.Conv2d(16, CLASSES, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        layers = [
            (nn.Conv2d(n, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())
            for n in (inputs, outputs)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


def from_torchvision(name: str) -> Any:
    options: dict[str, Any] = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    if name.startswith(("fcn", "deeplab", "lraspp")):
        options = {"weights_backbone": None} | ({} if name.startswith("lraspp") else {"aux_loss": True})
    return torchvision.models.get_model(name, num_classes=CLASSES, **options)


def from_timm(name: str) -> Any:
    timm = import_module("timm")
    options = {"num_classes": CLASSES, "drop_rate": 0.1} | ({"img_size": 224} if "dino" in name else {})
    try:
        return timm.create_model(name, drop_path_rate=0.1, **options)
    except TypeError:  # it has no drop-path
        return timm.create_model(name, **options)


def from_smp(name: str) -> Any:
    return getattr(import_module("segmentation_models_pytorch"), name)(
        "resnet18", encoder_weights=None, classes=CLASSES
    )


def from_transformers(name: str) -> Any:
    library = import_module("transformers")
    small = {"hidden_size": 384, "num_attention_heads": 6}
    designs: dict[str, tuple[str, dict[str, Any]]] = {
        "Dinov2": ("ImageClassification", {"image_size": 518, "drop_path_rate": 0.1, **small}),
        "ViT": ("ImageClassification", {"intermediate_size": 1536, **small}),
        "Segformer": ("SemanticSegmentation", {}),
    }
    task, options = designs[name]
    return getattr(library, f"{name}For{task}")(
        getattr(library, f"{name}Config")(num_labels=CLASSES, **options)
    )


MAKERS: dict[str, Callable[[str], Any]] = {
    "torchvision": from_torchvision,
    "timm": from_timm,
    "plain": lambda _: UNet(),
    "smp": from_smp,
    "transformers": from_transformers,
}


def build(family: str) -> Any:
    library, name = family.split(":")
    return MAKERS[library](name)


def side_of(family: str) -> int:
    return SIDES.get(family.split(":")[1], 224)


def main_output(result: Any) -> Any:
    if isinstance(result, Mapping):
        return result["logits"] if "logits" in result else result["out"]
    return result[0] if isinstance(result, tuple) else result
