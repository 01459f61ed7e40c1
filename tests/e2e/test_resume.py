"""Continuing a run that was stopped, has diverged, or has changed since its checkpoint."""

import re
import shutil

import numpy as np
import pytest
from harness import make_class_folders
from outcome import assert_same_outcome, assert_tensorboard_agrees


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_run_in_pieces_equals_a_whole_one(new_run, optimizer):
    settings = {"optimizer.kind": optimizer, "model.dropout": 0.2, "log.every_steps": 5}
    whole, pieces = new_run("whole", settings), new_run("pieces", settings)
    whole.train()
    for step in (1, 7, 12, 19):  # 12 ends an epoch
        pieces.train("--stop-at", step)
        assert pieces.metadata()["step"] == str(step)
    pieces.train()
    pieces.train()
    assert_same_outcome(pieces, whole)
    assert_tensorboard_agrees(pieces, whole)


@pytest.mark.parametrize("ranks", [1, 2])
def test_divergence_stops_the_run_and_replaces_no_checkpoint(new_run, ranks):
    run = new_run(
        settings={"run.ranks": ranks, "run.steps": 100, "checkpoint.keep": 1, "validate.every_steps": 50}
    )
    run.train("--stop-at", 7)
    before = run.checkpoint().read_bytes()
    done = run.train("--set", "optimizer.lr=1e9", expect=1)
    assert re.search(r"not finite at step \d+, first in \S+", done.stderr)
    assert run.checkpoint().read_bytes() == before
    assert all(np.isfinite(tensor).all() for tensor in run.tensors().values())
    assert not any(stage["restarts"] for stage in run.status()["stages"])
    run.train()


def test_a_changed_model_is_refused(run):
    run.train("--stop-at", 2)
    before = run.checkpoint().read_bytes()
    run.edit({"model.width": 16})
    assert re.search(r"model.width is 16, but .* with 8.*--fresh", run.train(expect=2).stderr)
    assert run.checkpoint().read_bytes() == before


def test_changed_classes_are_refused_and_changed_data_is_explained(new_run, dataset, tmp_path):
    data = shutil.copytree(dataset / "train", tmp_path / "train")
    run = new_run(settings={"data.train": data})
    run.train("--stop-at", 2)

    make_class_folders(data, per_class=2, classes={"black": (0, 0, 0)})
    assert re.search(r"classes have changed.*black.*blue", run.train(expect=2).stderr)
    shutil.rmtree(data / "black")
    assert "changed" not in run.train("--stop-at", 4).stderr

    (data / "red" / "000.jpg").unlink()
    assert "the data set has changed since step 4" in run.train().stderr
