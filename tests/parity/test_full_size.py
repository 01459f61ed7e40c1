"""Whole steps in bf16 at the sizes from which a GPU folds norm layers and compiles its expressions."""

import copy

import pytest
import torch
from oracle import error, gradient_error, new_case
from torch.nn import functional


def pytorch_on_the_card(case, autocast):
    """The gradients, and the state after the step's forward pass."""
    model = copy.deepcopy(case.model).cuda()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            logits = model(case.inputs(case.batch, torch.float32).cuda())
        functional.cross_entropy(logits.float(), case.samples["label"].long().cuda()).backward()
    gradients = {name: parameter.grad.double().cpu() for name, parameter in model.named_parameters()}
    return gradients, {name: buffer.cpu() for name, buffer in model.named_buffers() if "running" in name}


@pytest.mark.parametrize("arch", ["resnet50", "convnext_tiny", "vit_small"])
def test_bf16_is_within_twice_the_error_of_autocast(millrace, device, arch):
    if device != "cuda":
        pytest.skip("it takes a GPU")
    if arch != "resnet50":
        pytest.importorskip("timm")
    case = new_case(arch, batch=96, size=(224, 224))
    with torch.no_grad():  # or rounding would swamp the gradients of a new ResNet on both sides
        for name, parameter in case.model.named_parameters():
            parameter.mul_(0.1 if name.endswith("bn3.weight") else 1)
    results = millrace(case, {"run.precision": "bf16"})(1)
    exact, exact_statistics = pytorch_on_the_card(case, autocast=False)
    theirs, their_statistics = pytorch_on_the_card(case, autocast=True)

    errors = gradient_error(results.gradients, exact), gradient_error(theirs, exact)
    print(f"{arch}: gradients are off by {errors[0]:.4f}, and autocast's by {errors[1]:.4f}")
    assert errors[0] <= 2 * errors[1]
    for name, value in exact_statistics.items():
        assert error(results[f"model.{name}"], value) <= max(
            2 * error(their_statistics[name], value), 1e-3
        ), name
