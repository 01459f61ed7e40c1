"""checkpoint.mirror: a run that outlives its machine."""

import fcntl
import json
import os
import random
import shutil
import signal
import threading
from pathlib import Path

import pytest
from harness import ENDLESS, FORMATS, Run, launch
from outcome import assert_same_outcome, assert_tensorboard_agrees
from stores import files_under, flaky, refusal, write_shards

OFTEN = {"checkpoint.every_steps": 5, "checkpoint.lease_seconds": 0.3}
LARGE = {
    "model.arch": "resnet18",
    "model.width": None,
    "model.blocks": None,
    "run.steps": 1,
    "data.val": None,
}


def lose(run: Run, *more: Path) -> None:
    """The machine is gone, and its disk with it."""
    run.kill()
    for folder in (run.folder, *more):
        shutil.rmtree(folder)


def steps_in(mirror: Path) -> list[int]:
    return [int(path.stem.removeprefix("step-")) for path in sorted(mirror.glob("checkpoints/step-*"))]


def assert_survives_losses(new_subject, settings: dict, *disks: Path) -> None:
    subject = new_subject(settings=OFTEN | settings)
    subject.reference.edit({"checkpoint.mirror": None})
    run, reached = subject.run, 0
    for _ in range(3):
        job = subject.start(until_step=None)
        job.until(lambda goal=reached + 10: run.status().get("mirror_step", 0) >= goal, "the mirror to go on")
        assert subject.first_steps()[0] >= reached
        reached = run.status()["mirror_step"]
        subject.advance(3)
        lose(run, *disks)
    subject.start(until_step=reached + 1)
    assert subject.first_steps()[0] >= reached >= 30
    subject.assert_unharmed()
    assert_tensorboard_agrees(run, subject.reference)


def test_a_run_that_loses_its_machine_three_times_ends_with_the_same_bits(
    new_subject, bucket, proxy, dataset, tmp_path
):
    for split in ("train", "val"):
        write_shards(dataset / split, tmp_path / f"shards/{split}-%d.tar")
    bucket.put_folder(tmp_path / "shards")
    proxy.mischief = flaky(random.Random(2), chance=0.15)
    data = {"data.train": f"{bucket.url}/train-*.tar", "data.val": f"{bucket.url}/val-0.tar"}
    assert_survives_losses(
        new_subject, data | {"checkpoint.mirror": f"{bucket.url}/mirror"}, tmp_path / "cache"
    )


def test_so_does_one_whose_mirror_is_a_folder(new_subject, tmp_path):
    assert_survives_losses(new_subject, {"checkpoint.mirror": tmp_path / "mirror"})


def test_a_finished_run_is_all_there_and_the_mirror_is_a_run_folder(new_run, trained, tmp_path):
    mirror = tmp_path / "mirror"
    policy = {"checkpoint.every_steps": 2, "checkpoint.keep": 2, "checkpoint.keep_every_epochs": 1}
    run = new_run(settings=policy | {"checkpoint.mirror": mirror})
    for step in (6, 12, 16, 18):
        run.train("--stop-at", step)
        lose(run)
    run.train()
    assert_same_outcome(run, trained)
    assert steps_in(mirror) == [6, 12, 18, 20]
    for name, contents in files_under(mirror).items():
        assert (
            name.startswith(("mirror.json", "checkpoints/step"))
            or (run.folder / name).read_bytes() == contents
        )
    assert json.loads(launch("eval", mirror, "--json").stdout)["val/samples"] == 15


def test_two_live_runs_cannot_share_one(new_run, bucket):
    settings = ENDLESS | {"checkpoint.mirror": bucket.url, "checkpoint.lease_seconds": 5}
    first, second = new_run("first", settings), new_run("second", settings)
    first.start()
    first.wait_for_step(1)
    assert "is in use by the live run in" in second.train(expect=2).stderr
    assert not second.folder.exists()
    first.command("stop")
    assert "waiting" not in second.train("--stop-at", first.status()["step"] + 1).stderr


def test_a_run_that_comes_back_after_a_takeover_writes_nothing_there(new_run, tmp_path):
    mirror = tmp_path / "mirror"
    first, second = (
        new_run(name, ENDLESS | OFTEN | {"checkpoint.mirror": mirror}) for name in ("first", "second")
    )
    job = first.start()
    job.until(lambda: steps_in(mirror), "a checkpoint in the mirror")
    os.killpg(job.pid, signal.SIGSTOP)
    second.train("--stop-at", steps_in(mirror)[-1] + 1)
    before = {name: contents for name, contents in files_under(mirror).items() if ".millrace-" not in name}
    os.killpg(job.pid, signal.SIGCONT)
    job.wait(expect=1)
    assert "has been taken over by the launch in" in job.output()
    assert files_under(mirror) == before


def test_a_writer_that_is_suspended_with_the_lock_keeps_nobody_out(new_run, tmp_path):
    (tmp_path / "mirror").mkdir()
    run = new_run(settings={"checkpoint.mirror": tmp_path / "mirror"})
    with (tmp_path / "mirror/mirror.json.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run.train()
    assert steps_in(tmp_path / "mirror") == [20]


def test_an_old_machine_that_returns_goes_on_from_the_newer_mirror(new_run, trained, tmp_path):
    old, new = (new_run(name, {"checkpoint.mirror": tmp_path / "mirror"}) for name in ("old", "new"))
    old.train("--stop-at", 4)
    new.train("--stop-at", 13)
    done = old.train()
    assert "continuing from step 13" in done.stdout and "moved the previous run" in done.stderr
    assert_same_outcome(old, trained)


def test_a_damaged_checkpoint_in_the_mirror_is_passed_over(new_run, trained, tmp_path):
    run = new_run(settings={"checkpoint.mirror": tmp_path / "mirror"})
    run.train("--stop-at", 4)
    run.train("--stop-at", 9)
    lose(run)
    os.truncate(tmp_path / "mirror/checkpoints/step-00000009.safetensors", 5000)
    assert "continuing from step 4" in run.train().stdout
    assert_same_outcome(run, trained)
    assert steps_in(tmp_path / "mirror") == [4, 20]


def test_no_other_run_is_overwritten(new_run, tmp_path):
    mirror = tmp_path / "mirror"
    owner, other = new_run("owner", {"checkpoint.mirror": mirror}), new_run("other")
    owner.train("--stop-at", 2)
    other.train("--stop-at", 3)
    before = files_under(mirror)
    assert "--fresh erases none" in owner.train("--fresh", expect=2).stderr
    (tmp_path / "project").mkdir()
    (tmp_path / "project/run.toml").touch()
    refusals = {
        mirror: "holds another run",
        other.folder / "copy": "lost with it",
        "http://127.0.0.1:1/run": "cannot be a mirror",
        tmp_path / "project": "is no mirror",
    }
    for place, words in refusals.items():
        assert words in other.train("--set", f"checkpoint.mirror={place}", expect=2).stderr
    assert files_under(mirror) == before and owner.checkpoint(2).exists()


def test_a_mirror_that_hangs_or_fails_stalls_nothing(new_run, bucket, proxy):
    settings = {"checkpoint.mirror": bucket.url, "run.grace_seconds": 2, "run.outage_seconds": 30}
    run = new_run(settings=ENDLESS | OFTEN | settings)
    job = run.start()
    job.until(lambda: run.status().get("mirror_step"), "a checkpoint in the mirror")
    released = threading.Event()
    proxy.mischief = lambda request, backend: released.wait() and refusal(403, "AccessDenied")
    goal = run.status()["step"] + 50
    job.until(
        lambda: run.status()["checkpoint_step"] > goal > run.status()["mirror_step"], "checkpoints to go on"
    )
    released.set()
    job.wait_for_output("the mirror falls behind")
    os.kill(job.pid, signal.SIGTERM)
    job.wait(expect=1)
    assert "has not reached the mirror" in job.output()

    proxy.mischief = None
    step = int(run.metadata()["step"])
    run.train("--stop-at", step, "--set", "run.grace_seconds=100")
    assert bucket.get(f"checkpoints/{run.checkpoint(step).name}") == run.checkpoint(step).read_bytes()


@pytest.mark.heavy
def test_a_large_checkpoint_goes_in_parts_and_a_half_sent_one_does_not_count(new_run, bucket, proxy):
    run = new_run(settings=OFTEN | LARGE | {"checkpoint.mirror": bucket.url, "optimizer.momentum": 0})
    proxy.mischief = lambda request, backend: (
        refusal(503, "SlowDown") if "partNumber=3" in request.path else backend(request)
    )
    job = run.start()
    job.until(lambda: any("partNumber=3" in request.path for request in proxy.requests), "a part")
    lose(run)
    assert not [name for name in bucket.names() if "safetensors" in name] and bucket.open_uploads()

    failures = [refusal(200, "InternalError")]  # as S3 may answer when it joins the parts
    proxy.mischief = lambda request, backend: (
        failures.pop()
        if failures and request.method == "POST" and "uploadId" in request.path
        else backend(request)
    )
    assert "continuing" not in run.train().stdout
    assert not bucket.open_uploads() and not failures
    sent = run.checkpoint(1).read_bytes()
    lose(run)
    run.train()
    assert run.checkpoint(1).read_bytes() == sent and len(sent) > 40e6


def test_the_first_format_of_a_mirror_goes_on(tmp_path):
    mirror = shutil.copytree(FORMATS / "halfway-1/classify", tmp_path / "mirror")
    shutil.copy(FORMATS / "mirror-1/mirror.json", mirror)
    pictures = FORMATS / "halfway-1/data/pictures"
    keys = {
        "run.dir": tmp_path / "new",
        "checkpoint.mirror": mirror,
        "data.train": pictures,
        "data.val": pictures,
    }
    settings = shutil.copy(mirror / "run.toml", tmp_path / "stored.toml")
    done = launch(settings, "--stop-at", 61, *(f"--set={key}={value}" for key, value in keys.items()))
    assert "continuing from step 60" in done.stdout and steps_in(mirror) == [60, 61]
