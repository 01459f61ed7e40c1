"""The feature pyramid against its twins: detection with its assignment, and semantic segmentation."""

import copy
import json

import numpy as np
import pytest
import torch
import torchvision
from detection import make_detection_data
from harness import Run, launch
from imports import imported
from kinks import Nudging
from masks import NAMES, make_masks
from oracle import (
    MEAN,
    STD,
    Case,
    assert_parity,
    assert_step,
    collect,
    gradient_error,
    norms,
    recipe_of,
    split,
)
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from twins import detect_fpn, semantic
from twins.families import UNet

CLASSES = 3
MOST_BOXES = 4096
SHARED = {"model.arch": "fpn", "model.backbone": "resnet18", "model.width": 12, "data.batch": 4}
SHARED |= {"data.mean": MEAN, "data.std": STD}
DETECT = SHARED | {"run.task": "detect", "data.size": [64, 96], "model.blocks": 1, "model.heat_bias": -2.0}
DETECT |= {"loss.score_weight": 1, "loss.box_weight": 2}
SEMANTIC = SHARED | {"run.task": "semantic", "data.size": [50, 70], "loss.class_weights": []}
SEMANTIC |= {"loss.cross_entropy_weight": 1, "loss.dice_weight": 0}


def new_case(twins, settings, passes=1, ranks=1):
    model = twins.Twin(recipe_of(settings), CLASSES)
    for norm in norms(model):
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.uniform_(norm.bias, -0.3, 0.3)
    samples = twins.random_batch(recipe_of(settings), CLASSES, settings["data.batch"])
    twin = copy.deepcopy(model)
    for norm in norms(twin):
        norm.forward = lambda x, whole=norm.forward: torch.cat(
            list(map(whole, x.tensor_split(passes * ranks)))
        )
    with Nudging(twin):
        twin(samples)
    for old, new in zip(model.parameters(), twin.parameters(), strict=True):
        old.data = new.detach()
    return Case(model, settings | {"run.ranks": ranks, "data.accumulate": passes}, samples, CLASSES)


def pytorch_step(case, dtype, autocast=None):
    """Each rank's rows are normalised apart, and each pass has one loss over all ranks."""
    model, settings, totals = copy.deepcopy(case.model).to(dtype), case.settings, {}
    detects = settings["run.task"] == "detect"
    for rows in split(case.batch, settings["data.accumulate"]):
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            shards = [case.samples["image"][shard] for shard in split(rows, settings["run.ranks"])]
            maps = torch.cat(list(map(model.cells if detects else model.logits, shards)))
        truth = case.samples["truth"][rows]
        if detects:
            losses = model.losses(maps, truth[:, :16])
        else:
            losses = {"loss": semantic.pixel_loss(maps, truth, model.recipe["loss"])}
            losses["pixel_accuracy"] = (maps.argmax(1) == truth)[truth != semantic.IGNORED].to(dtype).mean()
        share = len(truth) / case.batch.stop
        (share * losses["loss"]).backward()
        totals = {name: totals.get(name, 0) + share * loss for name, loss in losses.items()}
    step = collect(model, {f"train/{name}": loss for name, loss in totals.items()})
    alone = settings["run.ranks"] == 1
    step.outputs = {
        name: x
        for name, x in step.outputs.items()
        if name.startswith("train/") or (alone and name.removeprefix("model.") in model.state_dict())
    }
    return step


def assert_steps_alike(millrace, case):
    results = millrace(case)(1)
    assert_step(results, *(pytorch_step(case, dtype) for dtype in (torch.float64, torch.float32)))
    return results


def assert_bf16_is_as_close_as_autocast(millrace, case):
    exact = pytorch_step(case, torch.float64).gradients
    theirs = pytorch_step(case, torch.float32, torch.bfloat16).gradients
    ours = millrace(case, {"run.precision": "bf16"})(1).gradients
    assert gradient_error(ours, exact) < 2 * gradient_error(theirs, exact)


# ---- Detection ----


def detection_case(changes=None, **division):
    case = new_case(detect_fpn, DETECT | (changes or {}), **division)
    truth = case.samples["truth"]
    truth[0] = 0
    truth[1, 0] = torch.tensor([2.5, 1.5, 60.5, 40.5, 0, detect_fpn.CROWD])
    truth[2, 0, :4] = torch.tensor([13.2, 14.1, 15.3, 17.4])  # between the cells' centres
    truth[2, 1, :4] = truth[2, 2, :4] + 1.5  # rivals for the same cells
    case.samples["truth"] = functional.pad(truth, (0, 0, 0, MOST_BOXES - truth.shape[1]))
    return case


@pytest.mark.parametrize(
    "changes",
    [{}, {"model.blocks": 2, "loss.score_weight": 0.5, "loss.box_weight": 5}],
    ids=["plain", "deeper"],
)
def test_a_detectors_step_and_inference_match(millrace, changes):
    case = detection_case(changes)
    results = assert_steps_alike(millrace, case)
    case.model.load_state_dict(results.under("model."), strict=True)
    with torch.no_grad():
        single = case.model.eval().cells(case.samples["image"])
        exact = case.model.double().cells(case.samples["image"])
    assert_parity("inference", results["inferred"][:, 0], exact, single)


@pytest.mark.parametrize("division", [{"ranks": 2}, {"passes": 2}], ids=str)
def test_the_weights_of_boxes_are_summed_over_the_ranks_of_each_pass(millrace, division):
    assert_steps_alike(millrace, detection_case({"data.batch": 7}, **division))


def test_a_batch_with_no_object_has_a_loss(millrace):
    case = detection_case()
    case.samples["truth"].zero_()
    results, exact = millrace(case)(1), pytorch_step(case, torch.float64)
    assert gradient_error(results.gradients, exact.gradients) < 1e-3 and results["train/box_loss"] == 0


def test_a_detector_in_bf16(millrace):
    assert_bf16_is_as_close_as_autocast(millrace, detection_case())


def test_an_export_gives_the_twin_the_predicted_boxes(device, tmp_path):
    settings = make_detection_data(tmp_path / "data") | DETECT | {"run.device": device, "boxes.peaks": 15}
    run = Run(tmp_path, "run", settings | {"run.steps": 10, "data.val": None, "optimizer.lr": 0.002})
    run.train()
    run.command("export", tmp_path / "weights.safetensors")
    image = Image.open(tmp_path / "data/JPEGImages/val000.jpg").resize((96, 44))
    image.save(tmp_path / "a.png")
    run.command("predict", tmp_path / "a.png", "--out", tmp_path / "out")
    ours = json.loads((tmp_path / "out/results.json").read_text())

    model = detect_fpn.Twin(recipe_of(DETECT), CLASSES).eval()
    model.load_state_dict(load_file(tmp_path / "weights.safetensors"), strict=True)
    letterboxed = functional.pad(torch.tensor(np.array(image)), (0, 0, 0, 0, 10, 10), value=114)
    with torch.no_grad():
        logits, boxes = model.decode(model.cells(letterboxed[None])[0])
    boxes = torchvision.ops.clip_boxes_to_image(boxes, (64, 96)).repeat_interleave(CLASSES, 0)
    scores = logits.sigmoid().flatten()
    kept = torchvision.ops.batched_nms(boxes, scores, torch.arange(len(scores)) % CLASSES, 0.6)[:15]
    boxes = torchvision.ops.clip_boxes_to_image(boxes - torch.tensor([0, 10, 0, 10]), (44, 96))
    kept = kept[torchvision.ops.box_area(boxes[kept]) > 0]
    assert [one["category_id"] - 1 for one in ours] == (kept % CLASSES).tolist()
    wanted = torchvision.ops.box_convert(boxes[kept], "xyxy", "xywh")
    torch.testing.assert_close(torch.tensor([one["bbox"] for one in ours]), wanted, atol=0.02, rtol=0)
    torch.testing.assert_close(torch.tensor([one["score"] for one in ours]), scores[kept], atol=1e-4, rtol=0)


# ---- Semantic segmentation ----

LOSSES = {
    "cross-entropy": {},
    "weights": {"loss.class_weights": [1, 5, 0.2]},
    "balanced, with Dice": {"loss.class_weights": "balanced", "loss.dice_weight": 0.7},
    "Dice": {"loss.cross_entropy_weight": 0, "loss.dice_weight": 1},
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_segmenters_step_matches(millrace, loss):
    case = new_case(semantic, SEMANTIC | LOSSES[loss])
    if loss == "weights":
        case.samples["class_weight"] = torch.tensor(LOSSES[loss]["loss.class_weights"])
    else:
        case.samples["truth"][case.samples["truth"] == 1] = 0  # a class is absent
    assert_steps_alike(millrace, case)


@pytest.mark.parametrize("division", [{"ranks": 2}, {"passes": 2}], ids=str)
def test_pixels_are_counted_over_the_ranks_of_each_pass(millrace, division):
    case = new_case(semantic, SEMANTIC | LOSSES["balanced, with Dice"] | {"data.batch": 7}, **division)
    case.samples["truth"][0] = semantic.IGNORED
    assert_steps_alike(millrace, case)


def test_a_batch_of_ignored_pixels_has_no_gradient(millrace):
    case = new_case(semantic, SEMANTIC | {"loss.dice_weight": 1})
    case.samples["truth"][:] = semantic.IGNORED
    results = millrace(case)(1)
    assert (results["train/loss"], results["train/grad_norm"], results["train/skipped"]) == (0, 0, 0)


def test_a_segmenter_in_bf16(millrace):
    assert_bf16_is_as_close_as_autocast(millrace, new_case(semantic, SEMANTIC | {"loss.dice_weight": 1}))


# ---- Imported networks, through the commands ----


def test_an_imported_dense_network_learns_and_predicts_as_pytorch(device, tmp_path):
    network = imported(UNet(), (32, 32), tmp_path)
    settings = make_masks(tmp_path / "data") | {"model.arch": None, "model.network": network.file}
    settings |= {"model.backbone": None, "run.device": device, "run.steps": 40, "validate.every_epochs": 0}
    run = Run(tmp_path, "run", settings)
    run.train()
    assert run.series("val/miou")[-1][1] > 0.7

    image = Image.open(tmp_path / "data/val/images/000.jpg").resize((32, 32))
    image.save(tmp_path / "a.png")
    run.command("predict", tmp_path / "a.png", "--out", tmp_path / "out")
    run.command("export", tmp_path / "weights.safetensors")
    network.model.head = nn.Conv2d(16, len(NAMES), 1)
    network.model.load_state_dict(load_file(tmp_path / "weights.safetensors"), strict=True)
    case = Case(None, {}, {"image": torch.tensor(np.array(image))[None]}, 0)
    theirs = network.model.eval()(case.inputs(slice(0, 1), torch.float32))[0].argmax(0)
    assert (np.array(Image.open(tmp_path / "out/masks/a.png")) == theirs.numpy()).mean() > 0.998


@pytest.mark.parametrize(
    ("make_data", "tag"), [(make_masks, "val/miou"), (make_detection_data, "val/coco_map50")]
)
def test_an_imported_backbone_learns_under_a_pyramid(device, tmp_path, make_data, tag):
    stages = [
        nn.Sequential(nn.Conv2d(n, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.SiLU()) for n in (3, 16, 16, 16)
    ]
    model = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
    network = imported(model, (64, 64), tmp_path, features=True)
    settings = make_data(tmp_path / "data") | {
        "model.arch": "fpn",
        "model.backbone": network.file,
        "data.size": 64,
    }
    settings |= {"model.width": 16, "optimizer.kind": "adam", "optimizer.lr": 0.01, "run.device": device}
    run = Run(tmp_path, "run", settings | {"run.steps": 60, "validate.every_epochs": 0})
    run.train()
    network.file.unlink()
    assert json.loads(launch("eval", run.folder, "--json").stdout)[tag] == run.series(tag)[-1][1] > 0.6
    launch("export", run.folder, tmp_path / "model.onnx")
