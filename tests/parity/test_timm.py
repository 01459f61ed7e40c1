"""The models that have timm's names against timm's, and other libraries' weights against those libraries."""

import pytest
import torch
from oracle import (
    assert_inference,
    assert_matches_pytorch,
    assert_parity,
    gradient_error,
    layer_draws,
    new_case,
    pytorch_step,
    salt_of,
)
from safetensors.torch import save_file

timm = pytest.importorskip("timm")

HEAVY = [
    "convnext_tiny",
    "mobilenet_v3_large",
    "dinov2_small",
    "vit_small",
    "vit_base",
    "dinov2_base",
    "convnext_small",
]
# Whole patches of 14 and of 16 with pixels left over, on a grid that is not square.
SIZE = (35, 50)


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


@pytest.mark.parametrize("arch", ["vit_tiny", *long(*HEAVY)])
def test_a_step_and_inference_in_fp32(millrace, arch):
    case = new_case(arch, batch=3, size=SIZE)
    results = millrace(case, {"run.threads": 2, "optimizer.lr": 1e-5})(1)
    assert_matches_pytorch(results, case)
    assert_inference(results, case)


@pytest.mark.parametrize("arch", ["vit_tiny", *long("dinov2_small", "convnext_tiny", "mobilenet_v3_large")])
def test_bf16_is_within_twice_the_error_of_autocast(millrace, arch):
    case = new_case(arch, batch=4, size=SIZE)
    ours = millrace(case, {"run.precision": "bf16"})(1).gradients
    exact = pytorch_step(case, torch.float64).gradients
    theirs = pytorch_step(case, torch.float32, autocast=torch.bfloat16).gradients
    assert gradient_error(ours, exact) <= 2 * gradient_error(theirs, exact)


@pytest.mark.parametrize("arch", ["vit_tiny", *long("convnext_tiny", "mobilenet_v3_large")])
def test_drop_path_has_timms_places_and_rates(millrace, arch):
    """timm's layers are given the masks that Millrace's are specified to draw."""
    case = new_case(arch, batch=4, size=SIZE, drop_path_rate=0.4)
    keys = case.samples["key"] = torch.randint(0, 2**62, (4,))
    masks = []
    for name, module in case.model.named_modules():
        if isinstance(module, timm.layers.DropPath):
            masks.append((layer_draws(salt_of(name), keys, 1) >= module.drop_prob) / (1 - module.drop_prob))
            module.register_forward_hook(
                lambda _, inputs, y, mask=masks[-1]: inputs[0] * mask.view(-1, *[1] * (y.dim() - 1)).to(y)
            )
    assert_matches_pytorch(millrace(case, {"model.stochastic_depth": 0.4})(1), case)
    assert not torch.cat(masks).all()


# ---- Other libraries' files ----


def assert_same_logits(millrace, arch, weights, forward, size=SIZE, classes=7):
    case = new_case(batch=2, size=size, classes=classes)
    settings = {key: value for key, value in case.settings.items() if not key.startswith("model.")}
    case.settings = settings | {"model.arch": arch, "model.weights": weights}
    results = millrace(case)(0)
    with torch.no_grad():
        expected = forward(case.inputs(case.batch, torch.float32), results)
    assert_parity("logits", results["inferred"], expected.double(), expected)


def scrambled(model):
    """With no two tensors alike, so that a wrong name shows."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.dim() == 1:
                tensor.add_(0.2 * torch.rand_like(tensor))
    return model.eval()


@pytest.mark.parametrize(("arch", "name"), [("efficientnet_b0",) * 2, ("mobilenet_v2", "mobilenetv2_100")])
def test_timms_names_for_torchvisions_models_load(millrace, tmp_path, arch, name):
    model = scrambled(timm.create_model(name, num_classes=7))
    save_file(model.state_dict(), tmp_path / "timm.safetensors")
    assert_same_logits(millrace, arch, tmp_path / "timm.safetensors", lambda x, _: model(x))


@pytest.mark.parametrize("size", [(32, 48), *long((112, 80))])
def test_positions_are_resized_as_timm_does(millrace, tmp_path, size):
    model = scrambled(
        timm.create_model("vit_tiny_patch16_224", num_classes=7, img_size=80, dynamic_img_size=True)
    )
    torch.nn.init.normal_(model.pos_embed)
    save_file(model.state_dict(), tmp_path / "timm.safetensors")
    assert_same_logits(millrace, "vit_tiny", tmp_path / "timm.safetensors", lambda x, _: model(x), size)


def transformers_classifier(arch):
    library = pytest.importorskip("transformers")
    if arch == "resnet18":
        design = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
        return library.ResNetForImageClassification(library.ResNetConfig(num_labels=7, **design)), {}
    design = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768, "image_size": 80}
    model = library.ViTForImageClassification(library.ViTConfig(num_labels=7, **design))
    torch.nn.init.normal_(model.vit.embeddings.position_embeddings)
    return model, {"interpolate_pos_encoding": True}


@pytest.mark.parametrize("arch", ["resnet18", "vit_tiny"])
def test_what_transformers_saves_loads(millrace, tmp_path, arch):
    model, options = transformers_classifier(arch)
    scrambled(model).save_pretrained(tmp_path)
    assert_same_logits(
        millrace, arch, tmp_path / "model.safetensors", lambda x, _: model(x, **options).logits, (32, 48)
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("arch", "name", "size"),
    [
        ("resnet50", "microsoft/resnet-50", (224, 224)),
        ("vit_base", "google/vit-base-patch16-224", (224, 224)),
        ("vit_base", "google/vit-base-patch16-224", (96, 128)),
        ("dinov2_small", "facebook/dinov2-small", (112, 154)),
    ],
)
def test_published_weights_give_transformers_outputs(millrace, arch, name, size):
    library = pytest.importorskip("transformers")
    try:
        weights = pytest.importorskip("huggingface_hub").hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")

    def forward(x, ours):
        if arch == "dinov2_small":  # it has no head, so ours reads its class token
            token = library.AutoModel.from_pretrained(name)(x).pooler_output
            return torch.nn.functional.linear(token, ours["model.head.weight"], ours["model.head.bias"])
        options = {"interpolate_pos_encoding": True} if arch == "vit_base" else {}
        return library.AutoModelForImageClassification.from_pretrained(name)(x, **options).logits

    assert_same_logits(millrace, arch, weights, forward, size, classes=1000)
