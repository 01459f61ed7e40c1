"""Soft targets, class weights, averaged weights, layer decay and recomputation, against PyTorch and timm."""

import copy

import pytest
import torch
from imports import assert_exports_alike, assert_trains_alike, imported
from oracle import (
    assert_inference,
    assert_matches_pytorch,
    error,
    new_case,
    split,
)
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from twins.families import CLASSES

timm = pytest.importorskip("timm")
timm_optim = pytest.importorskip("timm.optim")


def mixed_targets(labels, classes):
    share = torch.rand(len(labels), 1)
    own = functional.one_hot(labels.long(), classes)
    return share * own + (1 - share) * own.roll(1, 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("accumulate", [1, 2])
def test_soft_cross_entropy(millrace, weighted, accumulate):
    case = new_case(batch=9)
    case.samples["target"] = mixed_targets(case.samples["label"], case.classes)
    case.settings |= {"augment.mixup": 1, "loss.label_smoothing": 0.1, "data.accumulate": accumulate}
    if weighted:
        case.samples["class_weight"] = 0.2 + 2 * torch.rand(case.classes)
        case.settings["loss.class_weights"] = "balanced"
    assert_matches_pytorch(millrace(case)(1), case, [[rows] for rows in split(case.batch, accumulate)])


def test_binary_cross_entropy_takes_soft_targets(millrace):
    case = new_case(task="multilabel")
    case.samples["target"] = torch.rand_like(case.samples["target"])
    case.settings |= {"augment.mixup": 1, "loss.kind": "bce"}
    assert_matches_pytorch(millrace(case)(1), case)


def test_the_average_is_pytorchs_and_inference_uses_it(millrace):
    steps, decay = 4, 0.7
    case = new_case(steps=steps)
    run = millrace(case, {"model.ema": decay, "optimizer.lr": 0.1, "model.freeze": ["conv1.*"]})
    model = copy.deepcopy(case.model)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    average.update_parameters(model)  # the first only copies
    for step in range(1, steps + 1):
        results = run(step)
        model.load_state_dict(results.under("model.") | results.under("trained."))
        average.update_parameters(model)
    for name, value in average.module.state_dict().items():
        if value.is_floating_point():
            assert error(results[f"model.{name}"], value.double()) <= 1e-6, name
    assert error(results["model.fc.weight"], results["trained.fc.weight"].double()) > 1e-2
    assert_inference(results, case)


def rates_and_decays(millrace, case):
    """Of each parameter, as one step of plain SGD shows them."""
    options = {"optimizer.lr": 1, "optimizer.momentum": 0, "optimizer.weight_decay": 0.5}
    results = millrace(case, options | {"optimizer.layer_decay": 0.8, "optimizer.decay_norm_bias": False})(1)
    for name, gradient in results.gradients.items():
        start = case.model.get_parameter(name).detach()
        terms = torch.stack([gradient.flatten(), start.flatten()], 1).double()
        moved = (start - results[f"model.{name}"]).flatten().double()
        rate, shrink = torch.linalg.lstsq(terms, moved[:, None]).solution.flatten().tolist()
        yield name, (rate, shrink / rate)


@pytest.mark.parametrize(
    "arch", ["resnet18", "vit_tiny", pytest.param("dinov2_small", marks=pytest.mark.long)]
)
def test_rates_and_decays_are_timms(millrace, arch):
    case = new_case(arch, batch=4, size=(48, 48))
    twin = timm.create_model(arch, num_classes=7) if arch == "resnet18" else case.model
    spared = getattr(twin, "no_weight_decay", set)()
    groups = timm_optim.param_groups_layer_decay(twin, 0.5, spared, layer_decay=0.8)
    names = {parameter: name for name, parameter in twin.named_parameters()}
    theirs = {names[p]: (g["lr_scale"], g["weight_decay"]) for g in groups for p in g["params"]}
    theirs |= {"norm.weight": (1, 0), "norm.bias": (1, 0)}  # with the head, where timm has the last block
    for name, ours in rates_and_decays(millrace, case):
        assert ours == pytest.approx(theirs[name], rel=2e-2, abs=1e-3), name


@pytest.mark.parametrize("arch", ["resnet18", "mobilenet_v2", "vit_tiny"])
def test_recomputation_changes_no_gradient(millrace, arch):
    case = new_case(arch, batch=4, size=(32, 48))
    case.samples["key"] = torch.randint(0, 2**62, (4,))
    case.settings |= {"model.stochastic_depth": 0.3, "model.dropout": 0.2}
    kept, again = (millrace(case, {"model.recompute": recompute})(1) for recompute in (False, True))
    floor = 1e-3 * max(float(gradient.norm()) for gradient in kept.gradients.values())
    for name, gradient in kept.gradients.items():
        assert error(again.gradients[name], gradient.double(), floor) <= 1e-5, name
    for name, _ in case.model.named_buffers():
        assert torch.equal(again[f"model.{name}"], kept[f"model.{name}"]), name


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_efficientnet", {"drop_path_rate": 0.3}),
        ("test_vit", {"drop_path_rate": 0.3, "img_size": 32}),
        ("test_convnext", {}),
    ],
)
def test_an_imported_network_is_recomputed_and_averaged(millrace, tmp_path, name, options):
    network = imported(timm.create_model(name, num_classes=CLASSES, **options), (32, 32), tmp_path)
    case, _ = assert_trains_alike(millrace, network, (32, 32), 3, {"model.recompute": True})
    run = millrace(case, {"model.ema": 0.5, "optimizer.lr": 0.01, "optimizer.layer_decay": 0.5})
    assert_exports_alike(network, case, run)


def test_positions_follow_a_training_size_of_its_own(millrace):
    """timm's layers are given positions that are resized bilinearly, as Millrace's are specified to be."""
    case = new_case("vit_tiny", batch=2, size=(48, 48), dynamic_img_size=True)
    case.samples["image"] = case.samples["image"][:, :32, :32].contiguous()
    case.settings["augment.train_size"] = 32

    def embed(self, patches):
        grid = self.pos_embed[:, 1:].unflatten(1, (3, 3)).permute(0, 3, 1, 2)
        grid = functional.interpolate(grid, (2, 2), mode="bilinear").permute(0, 2, 3, 1)
        token = (self.cls_token + self.pos_embed[:, :1]).expand(len(patches), -1, -1)
        return torch.cat([token, (patches + grid).flatten(1, 2)], 1)

    case.model.__class__ = type("Resizing", (type(case.model),), {"_pos_embed": embed})
    assert_matches_pytorch(millrace(case)(1), case)
