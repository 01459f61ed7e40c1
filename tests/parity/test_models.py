"""Every model against torchvision's: outputs, loss, gradients, statistics, inference and initial weights."""

import math

import pytest
import torch
import torchvision
from oracle import (
    Case,
    assert_inference,
    assert_matches_pytorch,
    avoid_kinks,
    error,
    gradient_error,
    layer_draws,
    new_case,
    new_model,
    norms,
    pytorch_inference,
    pytorch_step,
    salt_of,
)
from torch import nn


def long(*archs):
    return [pytest.param(arch, marks=pytest.mark.long) for arch in archs]


LIGHT = ["resnet_small", "resnet18", "mobilenet_v2", "efficientnet_b0"]
MIDDLE = ["resnet50", "resnext50_32x4d"]
HEAVY = ["resnet34", "resnet101", "resnet152", "wide_resnet50_2"]

# Odd sides, and four positions left in the last stage.
SIZE = (35, 38)


@pytest.mark.parametrize("arch", LIGHT + MIDDLE + long(*HEAVY))
def test_a_step_and_inference_in_fp32(millrace, arch):
    case = avoid_kinks(new_case(arch, batch=3, size=SIZE))
    results = millrace(case, {"run.threads": 2, "optimizer.lr": 1e-5})(1)
    assert_matches_pytorch(results, case)
    assert_inference(results, case)


@pytest.mark.parametrize("arch", ["resnet_small", "resnet18", *long(*LIGHT[2:], *MIDDLE, *HEAVY)])
def test_bf16_is_within_twice_the_error_of_autocast(millrace, arch):
    case = new_case(arch, batch=4, size=SIZE)
    run = millrace(case, {"run.precision": "bf16"})
    exact = pytorch_step(case, torch.float64).gradients
    theirs = pytorch_step(case, torch.float32, autocast=torch.bfloat16).gradients
    assert gradient_error(run(1).gradients, exact) <= 2 * gradient_error(theirs, exact)

    logits = pytorch_inference(case, case.model.state_dict(), torch.float64)
    with torch.autocast("cpu", torch.bfloat16):
        their_logits = pytorch_inference(case, case.model.state_dict(), torch.float32)
    assert error(run(0)["inferred"], logits) <= 2 * error(their_logits, logits)


def test_frozen_norm_layers_use_their_stored_statistics(millrace):
    case = new_case()
    for norm in norms(case.model):
        norm.eval()
    assert_matches_pytorch(millrace(avoid_kinks(case), {"model.frozen_bn": True})(1), case)


def test_lighting_is_added_before_normalisation(millrace):
    case = new_case()
    case.samples["shift"] = 0.2 * torch.randn(6, 3)
    assert_matches_pytorch(millrace(avoid_kinks(case), {"augment.lighting": 0.1})(1), case)


def test_dropout_and_stochastic_depth_have_torchvisions_places_and_rates(millrace):
    """PyTorch's layers are given the masks that Millrace's are specified to draw."""
    case = new_case("efficientnet_b0", batch=6, size=SIZE)
    del case.settings["model.dropout"], case.settings["model.stochastic_depth"]
    keys = case.samples["key"] = torch.randint(0, 2**62, (6,))
    dropped_samples = []

    def masked(name, rate, whole_samples):
        def hook(module, arguments, x):
            mask = layer_draws(salt_of(name), keys, 1 if whole_samples else x.shape[1]) >= rate
            dropped_samples.append(whole_samples and not mask.all())
            return x * (mask[..., None, None] if whole_samples else mask) / (1 - rate)

        return hook

    for name, module in new_model("efficientnet_b0", case.classes)[0].named_modules():
        if isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            hook = masked(name, module.p, not isinstance(module, nn.Dropout))
            case.model.get_submodule(name).register_forward_hook(hook)
    assert_matches_pytorch(millrace(case)(1), case)
    assert any(dropped_samples)


def initial_weights(millrace, settings, classes):
    settings = settings | {"run.task": "classify", "data.batch": 1, "data.size": 32}
    case = Case(None, settings, {"label": torch.zeros(1, dtype=torch.int32)}, classes)
    return millrace(case)(0).under("model.")


@pytest.mark.parametrize("arch", LIGHT + long(*MIDDLE, *HEAVY, "vit_tiny", "dinov2_small", "convnext_tiny"))
def test_initial_weights_have_their_librarys_distributions(millrace, arch):
    model, settings = new_model(arch, 200, size=32)
    ours, theirs = initial_weights(millrace, settings, 200), model.state_dict()
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert (ours[name].shape, ours[name].dtype) == (expected.shape, expected.dtype), name
        if expected.min() == expected.max():
            assert torch.equal(ours[name], expected), name
            continue
        # Two samples of one distribution are further apart than this once in a million (Kolmogorov-Smirnov).
        a, b = (tensor.flatten()[-20000:].sort().values for tensor in (ours[name], expected))
        distance = (torch.searchsorted(b, a) - torch.arange(len(a))).abs().max() / len(a)
        assert distance < math.sqrt(math.log(2e6) / len(a)), name


def test_initial_weights_depend_on_the_seed_and_the_name_alone(millrace):
    settings = new_model("resnet_small", 5)[1] | {"model.width": 32}
    first = initial_weights(millrace, settings, 5)
    deeper = initial_weights(millrace, settings | {"model.blocks": 3, "run.threads": 2}, 5)
    reseeded = initial_weights(millrace, settings | {"run.seed": 1}, 5)
    assert all(torch.equal(first[name], deeper[name]) for name in first)
    assert not torch.equal(first["conv1.weight"], reseeded["conv1.weight"])
    assert not torch.equal(first["layer1.0.conv1.weight"], first["layer1.0.conv2.weight"])
