"""Disks that are slow, full or read-only, checkpoints that are damaged, and memory that is short."""

import errno
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from faults import CHANGES
from harness import DEADLINE, assert_same_tensors, is_alive, make_class_folders, wait_for
from outcome import assert_same_checkpoint, assert_tensorboard_agrees
from probe import read_proc

OFTEN = {"checkpoint.every_steps": 4, "checkpoint.keep": 1000}


def with_mount(what: str, where: Path | str) -> tuple:
    """A prefix for `launch`, which then alone sees this mount."""
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    prefix += (f'mount {what} "$0" && exec "$@"', where)
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    return prefix


def on_tmpfs(folder: Path | str, size: str) -> tuple:
    return with_mount(f"-t tmpfs -o size={size} none", folder)


def flip_a_byte(file: Path) -> None:
    with file.open("r+b") as data:
        data.seek(-100, os.SEEK_END)
        byte = data.read(1)[0]
        data.seek(-1, os.SEEK_CUR)
        data.write(bytes([byte ^ 1]))


def test_a_checkpoint_is_synced_renamed_and_synced_again_before_an_old_one_goes(new_subject):
    subject = new_subject(settings={"checkpoint.keep": 1})
    subject.run.train("--stop-at", 2)
    subject.inject(f"checkpointer {CHANGES} * trace 0")
    subject.start("--stop-at", 4, until_step=None).wait()
    calls = "\n".join(f"{call} {Path(path).name}" for call, path in subject.faults.trace())
    order = (
        r"create (\S+)\n(write \1\n)+sync \1\nrename step-00000004.safetensors\nsync checkpoints\n"
        r"link \S+\nrename last.safetensors\nsync checkpoints\n"
        r"(unlink \S+tmp\n)?unlink step-00000002.safetensors$"
    )
    assert re.search(order, calls), calls


@pytest.mark.parametrize("writer", ["checkpointer", "logger"])
def test_a_writer_may_be_killed_before_any_call_that_changes_the_disk(new_subject, writer):
    """Each new process gets one call further than the last, so they die at every point of a write."""
    subject = new_subject(settings={"checkpoint.every_steps": 3, "checkpoint.keep": 1})
    subject.start()
    for calls in range(1, 15):
        pid = subject.run.stage(writer)["pid"]
        subject.inject(f"{writer} {CHANGES} */runs/* die {calls}", f"{writer} load * hold 0")
        subject.job.until(lambda pid=pid: not is_alive(pid), "a death")
        subject.inject()
        subject.await_successor(writer, pid)
        goal = subject.step()
        subject.job.until(lambda goal=goal: subject.run.stage(writer)["step"] >= goal, "a write")
    subject.assert_unharmed()
    assert_tensorboard_agrees(subject.run, subject.reference)


def test_a_row_is_never_written_without_word_of_its_lost_pictures(subject):
    subject.start().until(subject.run.metrics, "a row")
    subject.signal("logger", signal.SIGSTOP)
    subject.advance(50)  # the confusion matrices of eight validations are more than the ring accepts
    reached = subject.step()
    subject.inject("logger sync *metrics.jsonl delay 1000")
    subject.signal("logger", signal.SIGCONT)
    subject.job.until(lambda: subject.run.metrics()[-1]["step"] >= reached, "the rows")
    subject.job.kill()
    assert "were left out" in (subject.run.folder / "logs" / "logger.log").read_text()


def test_an_orphaned_logger_tells_of_lost_pictures_too(subject):
    subject.start().until(subject.run.metrics, "a row")
    subject.signal("logger", signal.SIGSTOP)
    subject.advance(50)
    subject.job.process.kill()
    wait_for(lambda: not subject.processes(), "the orphans to end")
    assert "were left out" in (subject.run.folder / "logs" / "logger.log").read_text()


def test_a_slow_write_holds_one_step_and_does_not_hold_up_training(new_subject):
    subject = new_subject(settings=OFTEN | {"validate.every_steps": 1000})
    subject.inject("checkpointer create * hold 0")
    subject.start().until(lambda: subject.run.stage("checkpointer")["phase"] == "saving", "a write")
    begun = subject.step()
    subject.advance(15)
    assert subject.saved_steps() == []
    subject.inject()
    step = subject.job.until(subject.saved_steps, "a checkpoint")[0]
    assert step <= begun + 1
    subject.reference.train("--stop-at", step)
    assert_same_checkpoint(subject.run, subject.reference, step)


@pytest.mark.parametrize(
    "fault",
    [
        f"* @(create|write) */runs/* fail {errno.ENOSPC}",
        f"* {CHANGES} */runs/* fail {errno.EROFS}",
        f"checkpointer sync * fail {errno.EIO}",
        f"logger sync * fail {errno.EIO}",
    ],
    ids=["full", "read-only", "checkpoint-not-synced", "metrics-not-synced"],
)
def test_a_failing_disk_is_retried_while_training_goes_on(new_subject, fault):
    subject = new_subject(settings={"checkpoint.every_steps": 4, "checkpoint.keep": 1})
    job = subject.start()
    job.until(subject.saved_steps, "a checkpoint")
    subject.inject(fault)
    job.wait_for_output(os.strerror(int(fault.split()[-1])))
    subject.advance(12)
    assert subject.run.tensors("last") and subject.run.tensors(subject.saved_steps()[-1])
    reached = subject.step()
    subject.inject()
    job.wait_for_output("being written again")
    job.until(lambda: max(subject.saved_steps(), default=0) > reached, "a new checkpoint")
    assert subject.restarts() == {}
    subject.assert_unharmed()


@pytest.mark.parametrize("file", ["metrics.jsonl", "events.*"])
def test_metrics_that_cannot_be_written_hold_up_no_checkpoint(new_subject, file):
    subject = new_subject(settings={"checkpoint.every_steps": 4, "run.grace_seconds": 10 * DEADLINE})
    job = subject.start()
    subject.inject(f"logger write */{file} fail {errno.EFBIG}")
    job.wait_for_output(f"{subject.run.folder}/{file.rstrip('*')}")
    reached = subject.step()
    job.until(lambda: max(subject.saved_steps(), default=0) > reached, "a checkpoint")
    subject.assert_unharmed()


@pytest.mark.parametrize("fault", [f"fail {errno.EFBIG}", "hold 0", "die 1"])
def test_the_last_weights_are_saved_without_their_metrics(new_subject, trained, fault):
    subject = new_subject(
        settings={"run.steps": 20, "schedule.kind": None, "run.grace_seconds": 4, "run.max_restarts": 1}
    )
    subject.inject(f"logger write *metrics.jsonl {fault}")
    subject.start(until_step=None).wait(expect=1)
    assert subject.saved_steps() and "the last checkpoint" not in subject.job.output()
    subject.run.train()
    assert_same_tensors(subject.run.tensors(), trained.tensors())


def test_a_trainer_that_waits_for_the_logger_still_saves_and_stops(new_subject, tmp_path):
    """Scores by class, under long names, fill the ring quickly."""
    data = make_class_folders(tmp_path / "data", 1, classes={f"{n:0220}": (n, n, n) for n in range(200)})
    subject = new_subject(settings={"data.train": data, "data.val": data, "validate.every_steps": 1})
    subject.faults.set(f"logger write *metrics.jsonl fail {errno.EFBIG}")
    job = subject.start()
    job.wait_for_output("training waits for the logger")
    step = int(re.search(r"\d+", subject.run.command("save").stdout)[0])
    os.kill(job.pid, signal.SIGTERM)
    job.until(lambda: subject.run.status()["phase"] == "draining", "the ranks to stop")
    subject.inject()
    job.wait(expect=75)
    assert subject.saved_steps()[-1] == step == subject.run.metrics()[-1]["step"]


def test_status_blames_no_kill_for_a_full_disk(new_subject):
    subject = new_subject(settings={"run.grace_seconds": 1})
    job = subject.start()
    subject.inject(f"* @(create|write) */runs/* fail {errno.ENOSPC}")
    job.process.terminate()
    job.wait(expect=1)
    status = subject.run.status()
    assert status["state"] == "failed" and "disk" in status["reason"] and "killed" not in status["reason"]


def test_a_write_that_is_cut_short_leaves_the_old_checkpoints_whole(new_subject):
    subject = new_subject(settings={"run.grace_seconds": 2})
    job = subject.start()
    subject.run.command("save")
    before = subject.run.checkpoint().read_bytes()
    resource.prlimit(subject.run.stage("checkpointer")["pid"], resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)
    subject.advance(2)
    os.kill(job.pid, signal.SIGTERM)
    job.wait(expect=1)
    assert os.strerror(errno.EFBIG) in job.output()
    assert subject.run.checkpoint().read_bytes() == before
    subject.assert_unharmed()


def test_a_real_disk_that_fills_up_and_is_cleared(new_subject, tmp_path):
    subject = new_subject(settings={"checkpoint.every_steps": 4})
    (tmp_path / "runs").mkdir()
    job = subject.start(until_step=None, prefix=on_tmpfs(tmp_path / "runs", "4m"))
    job.wait_for_output("val/loss")
    disk = Path(f"/proc/{job.pid}/root{tmp_path}/runs")
    while os.strerror(errno.ENOSPC) not in job.output():
        assert job.process.poll() is None, job.output()
        subprocess.run(
            ["dd", "if=/dev/zero", "of=ballast", "oflag=append", "conv=notrunc"],
            cwd=disk,
            capture_output=True,
        )
    validations = job.output().count("val/loss")
    job.until(lambda: job.output().count("val/loss") > validations + 1, "training to go on")
    (disk / "ballast").unlink()
    job.wait_for_output("being written again")
    os.kill(job.pid, signal.SIGTERM)
    job.wait(expect=75)


def test_a_real_disk_that_stays_full_is_named_in_the_status(new_subject, tmp_path):
    subject = new_subject(settings={"run.grace_seconds": 1})
    (tmp_path / "runs").mkdir()
    then_status = ("sh", "-c", '"$@"; "$1" status "$2"', "sh")
    job = subject.start(until_step=None, prefix=on_tmpfs(tmp_path / "runs", "64k") + then_status)
    job.wait_for_output(os.strerror(errno.ENOSPC))
    job.until(lambda: job.output().count("val/loss") > 8, "the disk's last block to go")
    os.kill(int(read_proc(job.pid, f"task/{job.pid}/children")), signal.SIGTERM)
    job.wait()
    assert re.search("Reason: .* could not be written", job.output())


def test_an_orphan_that_cannot_save_says_why_in_its_log(new_subject):
    subject = new_subject(settings={"checkpoint.every_steps": 1000, "validate.every_steps": 1000})
    subject.inject(f"checkpointer create * fail {errno.ENOSPC}")
    subject.start().process.kill()
    wait_for(lambda: not subject.processes(), "the orphans to end")
    log = (subject.run.folder / "logs" / "checkpointer.log").read_text()
    assert re.search("error: .*No space left", log), log


def test_a_trainer_can_be_restarted_while_the_disk_fails(new_subject):
    subject = new_subject(settings={"checkpoint.every_steps": 1, "validate.every_steps": 1000})
    subject.inject(f"checkpointer create * fail {errno.ENOSPC}")
    subject.start()
    reached = subject.step()
    subject.run.command("restart", "trainer")
    assert subject.first_steps()[1] >= reached


@pytest.mark.parametrize(
    "damage", [flip_a_byte, lambda file: os.truncate(file, 1000)], ids=["flipped", "cut"]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(new_subject, damage):
    subject = new_subject(settings=OFTEN)
    for step in (9, 11):
        subject.run.train("--stop-at", step)
    damage(subject.run.checkpoint(11))
    subject.start("--stop-at", 12, until_step=None).wait()
    assert "step-00000011.safetensors" in subject.job.output()
    assert subject.first_steps()[-1] == 9
    assert Path(f"{subject.run.checkpoint(11)}.damaged").exists()
    subject.assert_unharmed()


def test_a_damaged_best_checkpoint_is_not_left_standing(new_subject):
    subject = new_subject(settings={"checkpoint.best": "val/samples"})
    subject.run.train("--stop-at", 7)
    flip_a_byte(subject.run.checkpoint("best"))
    assert "best.safetensors" in subject.run.train("--stop-at", 13).stderr
    subject.run.command("export", subject.run.folder / "weights.safetensors", "--checkpoint", "best")


def test_a_run_whose_checkpoints_are_all_damaged_does_not_start_afresh(run):
    run.train("--stop-at", 7)
    for which in (7, "best"):
        flip_a_byte(run.checkpoint(which))
    before = {
        file: file.read_bytes() for file in [*run.checkpoint().parent.iterdir(), run.folder / "metrics.jsonl"]
    }
    assert "--fresh" in run.train(expect=1).stderr
    assert {file: file.read_bytes() for file in before} == before


def test_a_read_error_is_not_taken_for_damage(subject):
    subject.run.train("--stop-at", 7)
    before = sorted(subject.run.checkpoint().parent.iterdir())
    subject.inject(f"launch read *.safetensors fail {errno.EIO}")
    subject.start(until_step=None).wait(expect=1)
    assert os.strerror(errno.EIO) in subject.job.output()
    assert sorted(subject.run.checkpoint().parent.iterdir()) == before


def test_a_small_dev_shm_does_not_matter(new_run):
    run = new_run(settings={"run.steps": 2, "data.batch": 256})
    run.start(prefix=on_tmpfs("/dev/shm", "64k")).wait()


def test_memory_that_cannot_be_had_is_refused_with_both_figures(new_run):
    run = new_run(settings={"data.batch": 100_000, "data.accumulate": 1, "data.size": 1024})
    assert re.search(r"needs [\d.]+ TB .* and [\d.]+ [MGT]B is (free|available)", run.train(expect=2).stderr)
    assert not run.folder.exists()


def test_data_that_cannot_be_read_is_retried_and_never_replaced(new_subject):
    subject = new_subject(settings={"data.cache": "off", "data.reader": "pread", "run.max_restarts": 0})
    job = subject.start()
    subject.inject(f"loader read *.jpg fail {errno.EIO}")
    job.wait(expect=1)
    assert re.search(rf"\.jpg.*{os.strerror(errno.EIO)}", job.output())
    assert "bad sample" not in job.output()
    assert subject.saved_steps()[-1] >= 6
    subject.assert_unharmed()


def test_the_cache_is_halved_after_a_kill_for_memory(new_subject, tmp_path):
    counters = tmp_path / "vmstat"
    counters.write_text("oom_kill 3\n")
    subject = new_subject(settings={"data.cache": "64MB"})
    job = subject.start(prefix=with_mount(f"--bind {counters}", "/proc/vmstat"))
    counters.write_text("oom_kill 4\n")
    subject.kill("trainer.0")
    assert "trainer.0 was killed for want of memory" in job.output()
    assert re.search(r"the cache is emptied and cut to 3\d(\.\d)? MB", job.output())
    subject.advance(3)
    subject.kill("trainer.0")
    assert "trainer.0 was killed by signal 9" in job.output()
    subject.assert_unharmed()
