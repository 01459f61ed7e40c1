"""Several ranks on one node."""

import os
import signal

import pytest
from harness import ENDLESS, assert_same_tensors, is_alive, make_class_folders

SYNCED = {"model.sync_bn": True, "run.steps": 4}


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_validation_counts_each_sample_once(new_run, tmp_path, ranks):
    val = make_class_folders(tmp_path / "val", per_class=5, classes={"red": (210, 50, 40)})
    run = new_run(settings={"data.val": val, "run.ranks": ranks, "run.steps": 1, "data.batch": 17})
    run.train()
    assert run.series("val/samples") == [(1, 5)]


def test_a_checkpoint_continues_on_another_rank_count(new_run):
    alone, mixed = new_run("alone", SYNCED), new_run("mixed", SYNCED)
    alone.train()
    mixed.train("--stop-at", 2, "--set", "run.ranks=2")
    mixed.train("--set", "run.ranks=3")
    for tag in ("train/loss", "val/loss"):
        assert dict(mixed.series(tag)) == pytest.approx(dict(alone.series(tag)), rel=1e-3)


@pytest.mark.parametrize(
    ("victim", "blow", "verdict"),
    [
        ("trainer.0", signal.SIGKILL, "was killed"),
        ("trainer.1", signal.SIGKILL, "was killed"),
        ("trainer.1", signal.SIGSTOP, "hung"),
    ],
)
def test_the_lost_rank_is_named_and_all_start_anew(new_run, victim, blow, verdict):
    settings = ENDLESS | {"run.ranks": 2}
    run = new_run("hurt", settings | ({"run.stall_seconds": 2} if blow == signal.SIGSTOP else {}))
    job = run.start()
    before = {stage["name"]: stage["pid"] for stage in run.wait_for_step(3)["stages"]}
    os.kill(before[victim], blow)
    job.wait_for_output("restarting all ranks")
    status = run.wait_for_step(run.status()["step"] + 3)
    run.command("stop")
    job.wait()

    (notice,) = [line for line in job.output().splitlines() if "restarting" in line]
    assert f"{victim} {verdict}" in notice
    assert [stage["restarts"] for stage in status["stages"]] == [0, 0, 0, 1, 1]
    assert not is_alive(before["trainer.0"]) and not is_alive(before["trainer.1"])
    calm = new_run("calm", settings)
    calm.train("--stop-at", run.metadata()["step"])
    assert_same_tensors(run.weights(), calm.weights())
