"""Run folders and whole projects that are moved, copied or removed, live or not."""

import json
import os
import shutil
import signal

import pytest
from harness import Job, Run, assert_same_tensors, launch, make_class_folders, wait_for


def move(subject, name: str = "moved"):
    """Returns the folder's old name, which the run's file still gives."""
    old = subject.run.folder
    subject.run.folder = old.rename(old.with_name(name))
    return old


def test_a_live_run_moves_with_its_folder(new_subject, tmp_path):
    subject = new_subject(settings={"checkpoint.every_steps": 4})
    subject.run.train("--stop-at", 2)
    job = subject.start()
    tail = Job(["tail", subject.run.folder, "--json"], tmp_path / "tail.out")
    subject.run.jobs.insert(0, tail)
    tail.wait_for_output('"step": 3,')
    old = move(subject)
    job.wait_for_output(f"has been moved to {subject.run.folder}")
    for stage in ("logger", "checkpointer", "trainer.0"):
        subject.kill(stage)
    subject.advance(5)
    tail.wait_for_output(f'"step": {subject.step()},')
    assert "already running" in launch(subject.run.folder, expect=2).stderr
    subject.run.command("stop")
    job.wait()
    assert not old.exists() and f"the run is in {subject.run.folder}" in job.output()
    assert subject.run.status()["state"] == "stopped"
    subject.run.edit({"run.dir": subject.run.folder})
    subject.assert_unharmed()


def test_a_new_run_under_the_old_name_is_a_run_of_its_own(subject, new_run, trained):
    job = subject.start()
    successor = new_run("successor", {"run.dir": move(subject)})
    successor.folder = successor.settings["run.dir"]
    successor.train()
    subject.advance(20)
    job.process.kill()
    wait_for(lambda: not subject.processes(), "the orphans to end")
    assert subject.saved_steps()[-1] > 20
    assert_same_tensors(successor.tensors(), trained.tensors())
    assert successor.series("train/loss") == trained.series("train/loss")


def test_a_run_that_was_started_from_its_folder_takes_edits_after_a_move(subject):
    subject.run.train("--stop-at", 2)
    subject.run.file = subject.run.folder / "run.toml"
    job = subject.start()
    move(subject)
    file = subject.run.file = subject.run.folder / "run.toml"
    job.log = subject.run.folder / job.log.name
    job.wait_for_output("has been moved")
    file.write_text(file.read_text().replace("lr = 0.02", "lr = 0.01"))
    assert "0.02 -> 0.01" in subject.run.command("restart", "trainer").stdout


def test_a_live_run_whose_folder_is_removed_makes_and_locks_another(subject):
    job = subject.start()
    reached = subject.step()
    os.killpg(job.pid, signal.SIGSTOP)
    shutil.rmtree(subject.run.folder)
    os.killpg(job.pid, signal.SIGCONT)
    job.wait_for_output("has been removed")
    assert job.until(subject.saved_steps, "a checkpoint")[0] >= reached
    assert "already running" in subject.run.train(expect=2).stderr
    subject.advance(3)
    subject.run.command("stop")
    job.wait()
    assert subject.run.metrics()[-1]["step"] > reached


@pytest.fixture
def project(tmp_path):
    """A finished run, whose file names its data by relative paths."""
    root = tmp_path / "project"
    make_class_folders(root / "train", per_class=3)
    make_class_folders(root / "val", per_class=2)
    Run(root, "run", {"data.train": "train", "data.val": "val", "run.steps": 2}).train()
    return root


def scored(*words) -> int:
    return json.loads(launch("eval", *words, "--json").stdout)["val/samples"]


def test_a_moved_project_uses_its_data_where_that_is_now(project, tmp_path):
    moved = project.rename(tmp_path / "moved")
    assert scored(moved / "run.toml") == scored(moved / "runs/run") == 6
    assert "9 training and 6 validation" in launch("check", moved / "runs/run").stdout
    assert "Finished at step 3" in launch(moved / "runs/run", "--set", "run.steps=3").stdout


def test_a_renamed_run_in_a_moved_project_finds_its_data(project, tmp_path):
    moved = project.rename(tmp_path / "moved")
    folder = (moved / "runs/run").rename(moved / "runs/first-try")
    assert scored(folder) == 6
    assert "Finished at step 3" in launch(folder, "--set", "run.steps=3").stdout


def test_a_copied_project_is_scored_on_its_own_data(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "val/red/000.jpg").unlink()
    assert (scored(copy / "run.toml"), scored(project / "run.toml")) == (5, 6)
    assert scored(copy / "run.toml", "--set", f"data.val={project}/val") == 6


def test_the_file_says_where_data_has_gone_but_does_not_replace_it(project):
    file = project / "run.toml"
    file.write_text(file.read_text().replace('"val"', '"other"'))
    make_class_folders(project / "other", per_class=1)
    assert scored(file) == 6
    shutil.rmtree(project / "val")
    done = launch("eval", file)
    assert "3 samples" in done.stdout and f"{project}/other" in done.stderr
