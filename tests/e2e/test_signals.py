"""Signals to the launcher, and to every process of a run at once."""

import os
import signal
import time

import pytest
from harness import wait_for
from tensorboard_readers import read_python

SLOW_DISK = "checkpointer rename *step-* hold 0"


@pytest.fixture
def hangups_heeded():
    """Under `nohup make test` a run would inherit that it is to ignore them."""
    before = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.usefixtures("hangups_heeded")
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["launcher", "everything"])
def test_ending_signals_checkpoint_and_exit_75(subject, send):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        job = subject.start(until_step=max(subject.saved_steps(), default=0) + 2)
        reached = subject.step()
        send(job.pid, number)
        job.wait(expect=75)
        saved = subject.saved_steps()[-1]
        assert saved >= reached
        assert saved - 1 <= subject.run.metrics()[-1]["step"] <= saved, "a step was made and not saved"
        assert f"ended by {number.name} with a checkpoint of step {saved}" in job.output()
        assert subject.run.status()["state"] == "stopped"
        assert subject.restarts() == {}
        assert subject.processes() == []
    subject.assert_unharmed()


def end_in_validation(subject, hold, step):
    subject.inject(hold)
    job = subject.start(until_step=step)
    job.until(lambda: subject.run.stage("trainer.0")["phase"] == "validating", "a validation")
    os.kill(job.pid, signal.SIGTERM)
    job.until(lambda: subject.saved_steps() == [step], "the checkpoint")
    subject.inject()
    job.wait(expect=75)


def test_a_signal_during_validation_does_not_wait_for_it(new_subject, held_validation):
    settings, hold = held_validation
    subject = new_subject(settings=settings)
    end_in_validation(subject, hold, 6)
    assert subject.run.series("val/loss") == []
    subject.assert_unharmed()


@pytest.mark.parametrize("layout", [{}, {"run.ranks": 2, "data.accumulate": 2}], ids=["alone", "in parts"])
def test_a_step_that_is_stopped_in_its_validation_keeps_its_picture(new_subject, held_validation, layout):
    settings, hold = held_validation
    subject = new_subject(
        settings=settings | layout | {"validate.every_steps": 7, "validate.every_epochs": 0}
    )
    end_in_validation(subject, hold, 7)
    subject.assert_unharmed()
    ours, theirs = (
        read_python(run.folder, "images")["train/samples"] for run in (subject.run, subject.reference)
    )
    assert [step for step, _ in ours] == [1, 7]
    assert ours == theirs


def test_a_second_interrupt_ends_at_once(subject):
    job = subject.start()
    subject.inject(SLOW_DISK)
    os.killpg(job.pid, signal.SIGINT)
    job.wait_for_output("Ctrl-C again ends at once")
    time.sleep(0.2)  # two that come together are taken for one
    os.killpg(job.pid, signal.SIGINT)
    job.wait(expect=1)
    assert subject.processes() == []
    assert subject.saved_steps() == []
    subject.assert_unharmed()


def test_a_stop_waits_for_a_slow_disk_however_often_it_is_asked(subject):
    job = subject.start()
    subject.inject(SLOW_DISK)
    os.killpg(job.pid, signal.SIGTERM)
    job.until(lambda: subject.run.status()["phase"] == "draining", "the ranks to stop")
    os.killpg(job.pid, signal.SIGTERM)
    assert subject.run.status()["phase"] == "draining"
    subject.inject()
    job.wait(expect=75)
    assert subject.saved_steps()[-1] >= 8


def test_a_stop_that_outlasts_its_grace_does_not_claim_a_checkpoint(new_subject):
    subject = new_subject(settings={"run.grace_seconds": 1})
    job = subject.start()
    subject.inject(SLOW_DISK)
    os.kill(job.pid, signal.SIGTERM)
    job.wait(expect=1)
    assert "run.grace_seconds" in job.output()
    wait_for(lambda: not subject.processes(), "the stages to end")


def test_usr1_saves_and_goes_on(subject):
    job = subject.start()
    for saves, send in enumerate((os.kill, os.killpg), start=1):
        reached = subject.step()
        send(job.pid, signal.SIGUSR1)
        job.until(lambda saves=saves: len(subject.saved_steps()) == saves, "a checkpoint")
        assert subject.saved_steps()[-1] >= reached
        subject.advance(3)
    assert subject.restarts() == {}
    subject.assert_unharmed()


def test_stages_leave_ending_signals_to_the_launcher(subject):
    subject.start()
    for stage in subject.run.status()["stages"]:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1):
            os.kill(stage["pid"], number)
    subject.advance(15)
    assert subject.restarts() == {}
