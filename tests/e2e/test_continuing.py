"""Giving the same command again, --stop-at, --fresh and --from, and what may change in between."""

import os
import re
import shutil

import numpy as np
import pytest
from harness import assert_same_tensors, launch, make_class_folders, read_metrics
from outcome import assert_same_outcome, assert_tensorboard_agrees

ON_ONE_CORE = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_run_in_pieces_equals_a_whole_one(new_run, optimizer):
    settings = {"optimizer.kind": optimizer, "model.dropout": 0.2, "log.every_steps": 5}
    whole, pieces = new_run("whole", settings), new_run("pieces", settings)
    whole.train()
    for step in (1, 7, 12, 19):  # 12 ends an epoch
        pieces.train("--stop-at", step)
        assert (pieces.status()["state"], pieces.metadata()["step"]) == ("stopped", str(step))
    assert "continuing from step 19" in pieces.train().stdout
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


def test_decode_threads_and_the_cache_change_nothing(run, trained):
    run.train("--set", "data.threads=4", "--set", "data.cache=off")
    assert_same_tensors(run.tensors(), trained.tensors())


def test_a_finished_run_goes_on_only_when_it_is_lengthened(run, trained):
    shutil.copytree(trained.folder, run.folder)
    run.train()
    assert run.metrics() == trained.metrics()
    assert "run.steps has changed from 20 to 25" in run.train("--set", "run.steps=25").stderr
    assert [step for step, _ in run.series("train/loss")] == list(range(1, 26))


def contents(folder) -> dict:
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != "run.lock")
    return {file: file.read_bytes() for file in files}


@pytest.mark.parametrize(
    "change", ["optimizer.lr=0.5", "augment.flip=0.1", "run.steps=10", "data.train={}/val"]
)
def test_a_finished_run_refuses_settings_that_it_would_never_use(run, trained, dataset, change):
    before = contents(shutil.copytree(trained.folder, run.folder))
    message = run.train("--set", change.format(dataset), expect=2).stderr
    assert change.partition("=")[0] in message and "--fresh" in message and "has changed from" not in message
    assert contents(run.folder) == before


def test_a_launch_that_makes_no_step_records_no_settings(run):
    run.train("--stop-at", 7)
    recorded = (run.folder / "run.toml").read_text()
    assert "--stop-at" in run.train("--stop-at", 7, "--set", "optimizer.lr=0.5", expect=2).stderr
    assert "no step is left" in run.train("--stop-at", 5, "--set", "log.every_steps=2").stderr
    assert (run.folder / "run.toml").read_text() == recorded


def test_weights_that_come_too_late_are_not_recorded_as_used(run, trained):
    run.train("--stop-at", 7)
    assert "only starts a run" in run.train("--set", f"model.weights={trained.checkpoint()}").stderr
    assert "safetensors" not in (run.folder / "run.toml").read_text() + run.metadata()["settings"]


@pytest.mark.parametrize("lost", ["checkpoints", "checkpoints/*", "[!me]*"])
def test_a_run_whose_checkpoints_are_gone_keeps_its_history(run, trained, lost):
    for path in shutil.copytree(trained.folder, run.folder).glob(lost):
        (shutil.rmtree if path.is_dir() else os.remove)(path)
    before = contents(run.folder)
    for words in ((), ("--from", trained.checkpoint())):
        assert "--fresh" in run.train(*words, expect=2).stderr
    assert contents(run.folder) == before
    assert not run.status().get("checkpoint_step")
    run.train("--fresh", "--stop-at", 2)
    (aside,) = set(run.folder.parent.iterdir()) - {run.folder}
    assert read_metrics(aside) == trained.metrics()


@pytest.mark.parametrize("trace", ["checkpointed", "logs"], ids=["marked", "from-the-first-release"])
def test_a_killed_run_is_known_to_have_had_a_checkpoint(subject, trace):
    job = subject.start()
    subject.run.command("save")
    job.until((subject.run.folder / "logs" / "checkpointer.log").read_text, "a line in the log")
    job.kill()
    for name in {"checkpoints", "checkpointed", "logs"} - {trace}:
        path = subject.run.folder / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    rows = subject.run.metrics()
    assert "--fresh" in subject.run.train("--stop-at", 2, expect=2).stderr
    assert subject.run.metrics() == rows


def test_a_run_that_died_before_its_first_checkpoint_starts_again(subject):
    subject.inject("checkpointer create * hold 0")
    subject.start().until(subject.run.metrics, "a row")
    subject.job.kill()
    subject.assert_unharmed()
    assert subject.first_steps() == [0, 0]


def test_another_programs_metrics_are_not_overwritten(run):
    run.folder.mkdir(parents=True)
    (run.folder / "metrics.jsonl").write_text("mine\n")
    assert "a folder of its own" in run.train(expect=2).stderr
    assert contents(run.folder) == {run.folder / "metrics.jsonl": b"mine\n"}


def test_a_moved_run_folder_continues_where_it_is(run, trained, tmp_path):
    run.train("--stop-at", 7)
    run.folder = run.folder.rename(tmp_path / "moved \N{SNOWMAN}")
    launch(run.folder)
    assert list((tmp_path / "runs").iterdir()) == []
    assert_same_tensors(run.tensors(), trained.tensors())


def test_fresh_moves_the_old_run_aside(run, trained):
    shutil.copytree(trained.folder, run.folder)
    run.train("--fresh", "--set", "data.train=nowhere", expect=2)
    assert list(run.folder.parent.iterdir()) == [run.folder]
    run.train("--fresh", "--stop-at", 2)
    (aside,) = set(run.folder.parent.iterdir()) - {run.folder}
    assert (aside / "metrics.jsonl").read_bytes() == (trained.folder / "metrics.jsonl").read_bytes()
    assert run.metadata()["step"] == "2"


def test_from_continues_in_a_new_folder(new_run, trained):
    first, second = new_run("first"), new_run("second")
    first.train("--stop-at", 7)
    second.train("--from", first.checkpoint(7), "--stop-at", 10)
    assert "continuing from step 10" in second.train("--from", first.checkpoint(7)).stdout
    assert_same_tensors(second.tensors(), trained.tensors())
    assert second.series("train/loss") == trained.series("train/loss")[7:]
    assert second.checkpoint("best").exists()
    assert "--fresh" in first.train("--from", second.checkpoint(), expect=2).stderr

    first.train("--fresh", "--from", first.checkpoint(7))
    assert_same_tensors(first.tensors(), trained.tensors())


def test_a_changed_model_is_refused(run, trained):
    shutil.copytree(trained.folder, run.folder)
    run.edit({"model.width": 16})
    message = run.train(expect=2).stderr
    assert all(words in message for words in ("run.toml:", "model.width is 16", "with 8", "--fresh"))
    assert run.status()["state"] == "finished"


def test_changed_data_is_noticed(new_run, dataset, tmp_path):
    data = shutil.copytree(dataset / "train", tmp_path / "data")
    run = new_run(settings={"data.train": data})
    run.train("--stop-at", 2)

    data = data.rename(tmp_path / "moved")
    run.edit({"data.train": data})
    assert "data set has changed" not in run.train("--stop-at", 3).stderr

    (data / "red" / "000.jpg").unlink()
    assert "data set has changed" in run.train("--stop-at", 4).stderr

    make_class_folders(data, per_class=2, classes={"grey": (128, 128, 128)})
    message = run.train(expect=2).stderr
    assert "classes have changed" in message
    assert "class 2 is grey now and was red" in message
    assert run.metadata()["step"] == "4"


def test_automatic_threads_are_kept_with_the_run(new_run):
    run = new_run(settings={"run.threads": None})
    first = run.start("--stop-at", 2, prefix=ON_ONE_CORE)
    first.wait()
    assert "of 1 thread," in first.output()
    assert "of 1 thread," in run.train("--stop-at", 3).stdout


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_choice_that_cannot_be_kept_is_pointed_out(new_run):
    run = new_run(settings={"run.threads": None})
    run.train("--stop-at", 2)
    job = run.start("--stop-at", 3, prefix=ON_ONE_CORE)
    job.wait()
    assert re.search(r"began with \d+ compute threads a rank, and there are cores for 1", job.output())
