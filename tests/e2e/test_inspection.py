"""The commands that train nothing: check, eval, predict and bench."""

import csv
import shutil

import pytest
from harness import CLASSES, ENDLESS, launch
from PIL import Image


def predictions(folder) -> list[list[str]]:
    with (folder / "predictions.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))[1:]


def test_check_shows_the_model_and_the_data(run, tmp_path):
    output = run.command("check").stdout
    for words in ("conv1", "parameters", "activations", "16  green", "0 cannot be used", "run-samples.png"):
        assert words in output
    assert Image.open(tmp_path / "run-samples.png").width > 16
    assert not run.folder.parent.exists()


def test_check_lists_what_any_pass_of_the_compiler_leaves(run, tmp_path):
    calls = run.command("check", "--graph").stdout
    for words in ("forward conv1:", "backward conv1:", "conv_backward_weights", "norm_apply", " at arena+"):
        assert words in calls
    assert not (tmp_path / "run-samples.png").exists()

    refusal = run.command("check", "--graph=fusion", expect=2).stderr
    assert 'there is no pass "fusion"' in refusal
    passes = refusal.split("choose from ")[1].strip().split(", ")
    listings = {name: run.command("check", f"--graph={name}").stdout for name in passes}
    assert listings["memory"] == calls
    assert "model.conv1.weight" in listings["network"]
    assert "backward" not in listings["network"]
    assert "batch_norm_gradient" in listings["differentiate"]
    assert "with RELU" not in listings["differentiate"]
    assert "with RELU" in listings["patterns"]
    assert listings["fuse"].count("expression") < listings["direct"].count("expression")


def test_check_names_bad_samples_and_fails_if_training_would(new_run, dataset, tmp_path):
    data = shutil.copytree(dataset / "train", tmp_path / "data")
    (data / "red" / "empty\x1b[2J.jpg").write_bytes(b"")
    run = new_run(settings={"data.train": data, "data.max_bad_fraction": 0.1})
    assert r"empty\x1b[2j.jpg" in run.command("check").stdout.lower()
    done = run.command("check", "--set", "data.max_bad_fraction=0", expect=2)
    assert "1 cannot be used" in done.stdout
    assert "data.max_bad_fraction" in done.stderr


def test_eval_repeats_the_logged_scores(trained):
    best, last = trained.ask("eval"), trained.ask("eval", "--checkpoint", "last")
    assert (best["step"], last["step"]) == (int(trained.metadata("best")["step"]), 20)
    for result in (best, last):
        for tag in ("val/loss", "val/top1", "val/samples"):
            assert result[tag] == pytest.approx(dict(trained.series(tag))[result["step"]], rel=1e-6)
    assert last["trivial"]["val/top1"] == pytest.approx(1 / 3)
    assert last["by_class"]["top1"].keys() == CLASSES.keys()
    assert trained.ask("eval", "--checkpoint", trained.checkpoint(20))["val/loss"] == last["val/loss"]
    assert "trivial" in trained.command("eval").stdout


def test_eval_takes_its_classes_from_the_checkpoint(trained, dataset, tmp_path):
    shutil.copytree(dataset / "val" / "red", tmp_path / "reds" / "red")
    result = trained.ask("eval", "--data", tmp_path / "reds", "--set", "data.threads=2")
    assert (result["val/samples"], result["val/top1"]) == (5, 1)
    assert "nowhere" in trained.command("eval", "--data", "nowhere", expect=2).stderr


def test_eval_needs_a_checkpoint_and_data(new_run, dataset):
    run = new_run(settings={"data.val": None, "run.steps": 2})
    assert "checkpoint" in run.command("eval", expect=2).stderr
    run.train()
    assert "--data" in run.command("eval", expect=2).stderr
    assert run.ask("eval", "--data", dataset / "val")["val/samples"] == 15


def test_predict_takes_files_and_folders(trained, dataset, tmp_path):
    shutil.copy(dataset / "val" / "blue" / "000.jpg", tmp_path / "one.jpg")
    (tmp_path / "empty.jpg").write_bytes(b"")
    inputs = ("one.jpg", "empty.jpg", dataset / "val" / "red")
    done = launch("predict", trained.folder, *inputs, "--out", "new/out", "--checkpoint=last", cwd=tmp_path)
    assert "6 samples" in done.stdout
    assert "empty.jpg" in done.stderr
    assert sorted(row[1] for row in predictions(tmp_path / "new" / "out")) == ["blue"] + ["red"] * 5
    assert "gone.jpg" in trained.command("predict", "gone.jpg", "--out", tmp_path, expect=2).stderr


def test_eval_and_predict_work_while_retention_deletes(new_run, dataset, tmp_path):
    run = new_run(settings=ENDLESS | {"checkpoint.every_steps": 1, "checkpoint.keep": 1})
    job = run.start()
    job.until(run.checkpoint().exists)
    for _ in range(3):
        assert run.ask("eval", "--checkpoint", "last")["val/samples"] == 15
    run.command("predict", dataset / "val", "--out", tmp_path / "out")
    assert len(predictions(tmp_path / "out")) == 15
    assert all(stage["restarts"] == 0 for stage in run.status()["stages"])


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.long)])
def test_bench_names_the_slower_side(run, ranks):
    result = run.ask("bench", "--set", f"run.ranks={ranks}")
    rates = {side: result[f"{side}_samples_per_s"] for side in ("loader", "trainer")}
    assert min(*rates.values(), result["pipeline_samples_per_s"]) > 0
    assert result["limited_by"] == min(rates, key=rates.get)
    assert not run.folder.parent.exists()
