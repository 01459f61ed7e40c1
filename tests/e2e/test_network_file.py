"""model.network, with the files in tests/formats/network-1 and no PyTorch.

vit.safetensors is a tiny ViT of timm's with dropout and drop-path. every-step.safetensors has each kind of
step, and every-step.json what PyTorch made of PIXELS with that module.
"""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness import FORMATS, assert_same_tensors, launch, model_of
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

SAMPLES = FORMATS / "network-1"
PIXELS = (np.arange(20 * 24 * 3).reshape(20, 24, 3) ** 2 % 251).astype(np.uint8)
NO_ARCH = {"model.arch": None, "model.width": None, "model.blocks": None, "data.size": None}


@pytest.fixture
def imported(new_run, tmp_path):
    def make(sample="every-step", settings=None, name="run"):
        file = shutil.copy(SAMPLES / f"{sample}.safetensors", tmp_path / f"{name}.safetensors")
        return new_run(name, NO_ARCH | {"model.network": file, "run.steps": 8} | (settings or {}))

    return make


def last_of(run) -> dict:
    return load_file(run.folder / "checkpoints/last.safetensors")


def rewrite(run, edit) -> None:
    """edit(description, tensors) changes the run's network file."""
    file = run.settings["model.network"]
    with safe_open(file, "np") as opened:
        description = json.loads(opened.metadata()["network"])
    tensors = load_file(file)
    edit(description, tensors)
    save_file(tensors, file, {"network": json.dumps(description)})


def first(description: dict, op: str) -> dict:
    return next(step for step in description["train"]["steps"] if step["op"] == op)


def test_the_first_format_gives_pytorchs_logits(imported, tmp_path):
    run = imported(settings={"optimizer.lr": 1e-30, "model.frozen_bn": True, "run.steps": 1})
    assert "run.safetensors for classify, 295 parameters" in run.train().stdout
    expected = json.loads((SAMPLES / "every-step.json").read_text())

    run.command("export", tmp_path / "model.onnx")
    image = np.float32(PIXELS.transpose(2, 0, 1)[None] / 255)
    logits = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": image})[0][0]
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)

    Image.fromarray(PIXELS).save(tmp_path / "pixels.png")
    run.command("predict", tmp_path / "pixels.png", "--out", tmp_path / "out")
    best = np.exp(max(expected["logits"])) / np.exp(expected["logits"]).sum()
    assert float(
        (tmp_path / "out/predictions.csv").read_text().splitlines()[1].split(",")[2]
    ) == pytest.approx(best, abs=1e-4)

    run.command("export", tmp_path / "weights.safetensors")
    weights = load_file(tmp_path / "weights.safetensors")
    assert sorted(weights) == sorted(expected["names"])
    assert weights["again.weight"].tobytes() == weights["twice.weight"].tobytes()


def test_a_stored_run_goes_on_without_its_network_file(splits, tmp_path):
    folder = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    data = [word for key in ("data.train", "data.val") for word in ("--set", f"{key}={splits[key]}")]
    launch(folder, "--set", "run.steps=4", *data)
    assert json.loads(launch("eval", folder, "--checkpoint", "last", "--json").stdout)["step"] == 4


def test_the_published_preprocessing_is_the_default(imported):
    run = imported(settings={"data.std": 0.5, "run.steps": 1})
    run.train()
    data = tomllib.loads((run.folder / "run.toml").read_text())["data"]
    assert (data["size"], data["mean"], data["std"]) == ([20, 24], [0.4, 0.5, 0.6], 0.5)
    assert (data["crop_fraction"], data["interpolation"]) == (1, "bicubic")


def test_a_vit_learns_with_a_new_head(imported):
    run = imported("vit", {"run.steps": 40, "optimizer.kind": "adamw", "optimizer.lr": 3e-3})
    assert 'has no "head" for 3 classes, so that layer starts afresh' in run.train().stderr
    assert run.ask("eval")["val/top1"] > 0.9


@pytest.mark.parametrize("sample", ["vit", "every-step"])
def test_a_run_needs_no_file_after_its_first_checkpoint(imported, tmp_path, sample):
    whole, parted = imported(sample, name="whole"), imported(sample, name="parted")
    whole.train()
    parted.train("--stop-at", 3)
    Path(parted.settings["model.network"]).unlink()
    halfway = shutil.copy(parted.folder / "checkpoints/last.safetensors", tmp_path / "halfway.safetensors")
    assert "has changed" not in parted.train().stderr
    assert_same_tensors(last_of(parted), last_of(whole))
    assert parted.ask("eval")["val/loss"] == whole.ask("eval")["val/loss"]

    shutil.rmtree(parted.folder)
    assert "parted.safetensors" in parted.train(expect=2).stderr
    parted.train("--from", halfway)
    assert_same_tensors(last_of(parted), last_of(whole))


def test_an_export_and_a_checkpoint_can_start_another_run(imported, tmp_path):
    run = imported()
    run.train()
    run.command("export", tmp_path / "weights.safetensors", "--checkpoint", "last")
    still = {"optimizer.lr": 1e-30, "model.frozen_bn": True, "run.steps": 1}
    starts = {
        "model.weights": tmp_path / "weights.safetensors",
        "model.network": run.folder / "checkpoints/last.safetensors",
    }
    for number, (key, file) in enumerate(starts.items()):
        other = imported(settings=still | {key: file}, name=f"other{number}")
        other.train()
        assert_same_tensors(model_of(last_of(other)), model_of(last_of(run)))


def test_another_network_under_the_same_name_is_noticed(imported):
    run = imported()
    run.train("--stop-at", 2)
    rewrite(run, lambda description, _: first(description, "batch_norm").update(momentum=0.5))
    assert "is not the network that the run has trained so far; --fresh" in run.train(expect=2).stderr


def test_a_frozen_backbone_has_no_backward_pass(imported):
    run = imported("vit", {"model.freeze": ["blocks.*", "patch_embed.*", "norm.*", "cls_token", "pos_embed"]})
    listing = run.command("check", "--graph=differentiate").stdout
    assert set(re.findall(r"^backward (.*):$", listing, re.MULTILINE)) == {"loss", "head"}


def test_check_lists_the_modules(imported):
    table = [line.split() for line in imported("vit").command("check").stdout.splitlines()]
    assert ["blocks.1.mlp.fc1", "Linear", "8", "x", "17", "x", "32", "544"] in table


def test_init_takes_a_network(splits, tmp_path):
    options = ("--data", splits["data.train"], "--set", f"model.network={SAMPLES / 'every-step.safetensors'}")
    launch("init", "classify", tmp_path / "new", *options)
    written = tomllib.loads((tmp_path / "new/run.toml").read_text())
    assert list(written["model"]) == ["network"]
    assert written["data"]["size"] == [20, 24]
    launch(tmp_path / "new/run.toml", "--stop-at", 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"data.size": 32},
            "only those of 16 x 16; choose such a size, or run `launch import` again with --size 32x32",
        ),
        ({"model.arch": "resnet18"}, "are alternatives; keep one of them"),
        ({"model.dropout": 0.1}, "a network file has its own dropout"),
        ({"run.task": "compress"}, "the compress task has no model.network"),
        (
            {"model.network": FORMATS / "run-1/checkpoints/step-00000002.safetensors"},
            "has weights and no network",
        ),
        ({"model.network": FORMATS / "run-1/run.toml"}, "a network file is what `launch import` writes"),
    ],
)
def test_wrong_settings(imported, settings, message):
    run = imported("vit", settings)
    assert message in run.train(expect=2).stderr
    assert not run.folder.exists()


def index_of(tensors: dict) -> np.ndarray:
    return next(tensor for tensor in tensors.values() if tensor.dtype == np.int32)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d, _: d.update(version=2), "use a newer Millrace"),
        (
            lambda d, _: d.update(gives="features"),
            "gives feature maps, and this task needs logits; import it without",
        ),
        (lambda d, _: d["preprocessing"].update(std=[1, 0, 1]), "gives a wrong default"),
        (
            lambda d, _: first(d, "conv").update(op="fourier"),
            'there is no operation "fourier"; import the network again',
        ),
        (
            lambda d, _: first(d, "conv").update(inputs=[10**6, 0]),
            "reads a step that does not come before it",
        ),
        (lambda d, _: first(d, "reshape").update(shape=[2**40] * 3), "is too large"),
        (
            lambda d, _: first(d, "conv").update(groups=3),
            "in stem.0: filters of [4, 3, 3, 3] in 3 groups do not fit",
        ),
        (lambda _, t: index_of(t).fill(4), "is damaged; import the network again"),
        (lambda _, t: t.pop("qkv.bias"), "qkv.bias: missing from the file"),
        (lambda _, t: t["qkv.bias"].fill(np.nan), "has NaN or infinite values"),
    ],
)
def test_a_damaged_file_is_refused(imported, edit, message):
    run = imported()
    rewrite(run, edit)
    said = run.command("check", expect=2).stderr
    assert message in said
    assert "model.network" in said


# ---- `launch import`, as far as it goes without PyTorch; tests/parity has the rest ----


def test_import_names_what_is_missing(tmp_path):
    words = ("import", "timm:resnet18", tmp_path / "network.safetensors")
    assert "cannot run /nowhere/python" in launch(*words, env={"PYTHON": "/nowhere/python"}, expect=2).stderr
    assert "has no torch; install it there" in launch(*words, env={"PYTHON": sys.executable}, expect=2).stderr
    assert "--size" in launch(*words, "--size", "big", env={"PYTHON": sys.executable}, expect=2).stderr
    assert ".safetensors" in launch("import", "timm:resnet18", tmp_path / "network.onnx", expect=2).stderr
