"""Files that earlier releases stored still open. Never rewrite those in tests/formats/: add new ones."""

import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, assert_same_tensors, launch, make_class_folders
from safetensors.numpy import load_file
from tensorboard_readers import assert_readers_agree, read_lines

STORED_STEPS = 2


@pytest.fixture(params=sorted((ROOT / "tests/formats").glob("run-*")), ids=lambda path: path.name)
def folder(request, tmp_path) -> Path:
    """A finished run, which was trained on the data that `data` makes."""
    return shutil.copytree(request.param, tmp_path / "run")


@pytest.fixture
def data(tmp_path) -> Path:
    return make_class_folders(tmp_path / "data", per_class=2)


def test_it_is_read(folder, data, tmp_path):
    status = json.loads(launch("status", folder, "--json").stdout)
    assert (status["state"], status["step"]) == ("finished", STORED_STEPS)
    assert launch("tail", folder, "--json").stdout == (folder / "metrics.jsonl").read_text()
    assert json.loads(launch("eval", folder, "--data", data, "--json").stdout)["val/samples"] == 6

    launch("export", folder, tmp_path / "model.safetensors")
    stored = load_file(folder / "checkpoints/step-00000002.safetensors")
    exported = {f"model.{name}": value for name, value in load_file(tmp_path / "model.safetensors").items()}
    assert_same_tensors(exported, {name: stored[name] for name in stored if name.startswith("model.")})


def test_it_goes_on_training(folder, data):
    before = (folder / "metrics.jsonl").read_text()
    launch(folder, "--set", "run.steps=4", "--set", f"data.train={data}")
    assert (folder / "metrics.jsonl").read_text().startswith(before)
    assert [step for step, _ in read_lines(folder)["train/loss"]] == [1, 2, 3, 4]
    assert_readers_agree(folder)
