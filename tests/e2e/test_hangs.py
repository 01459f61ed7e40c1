"""A stage that hangs is replaced; one that waits, works or is suspended is not."""

import os
import signal
import time

import pytest
from harness import wait_for

STALL = 2
WATCHED = {"run.stall_seconds": STALL}
LONG_MS = 1500 * STALL


def assert_only_named(subject, *stages):
    named = [
        line.partition(" hung")[0].split()[-1]
        for line in subject.job.output().splitlines()
        if " hung" in line
    ]
    assert sorted(named) == sorted(stages)


@pytest.mark.parametrize(
    ("stage", "waiter", "awaited"),
    [
        ("loader", "trainer.0", "loader"),
        ("logger", "checkpointer", "logger"),
        ("trainer.1", "trainer.0", "ranks"),
    ],
)
def test_a_hung_stage_is_replaced_and_those_that_wait_for_it_are_not(new_subject, stage, waiter, awaited):
    ranks = 2 if awaited == "ranks" else 1
    subject = new_subject(settings=WATCHED | {"run.ranks": ranks, "checkpoint.every_steps": 4})
    subject.start()
    pid = subject.signal(stage, signal.SIGSTOP)
    subject.job.until(lambda: subject.run.stage(waiter).get("waits_for") == awaited, f"{waiter} to wait")
    subject.await_successor(stage, pid)
    assert_only_named(subject, stage)
    assert subject.restarts() == ({stage: 1, waiter: 1} if ranks > 1 else {stage: 1})
    subject.assert_unharmed()


def test_a_slow_disk_is_reported_but_a_stage_that_stops_on_it_is_replaced(new_subject):
    subject = new_subject(settings=WATCHED)
    subject.inject("checkpointer sync * hold 0")
    subject.start().wait_for_output("checkpointer has been waiting for a disk")
    subject.advance(5)
    assert subject.restarts() == {}
    subject.await_successor("checkpointer", subject.signal("checkpointer", signal.SIGSTOP))
    assert_only_named(subject, "checkpointer")
    subject.assert_unharmed()


def test_a_slow_plan_and_a_long_validation_are_no_hangs(new_subject, held_validation):
    settings, hold = held_validation
    subject = new_subject(settings=WATCHED | settings)
    subject.inject(f'trainer send *"describe"* spin {LONG_MS}', hold)
    job = subject.start(until_step=6)
    job.until(lambda: subject.run.stage("trainer.0")["phase"] == "validating", "a validation")
    time.sleep(LONG_MS / 1000)
    assert subject.step() == 6
    subject.inject()
    subject.advance(2)
    assert subject.restarts() == {}


def test_suspending_the_whole_run_is_no_hang(new_subject):
    subject = new_subject(settings=WATCHED)
    job = subject.start()
    os.killpg(job.pid, signal.SIGSTOP)
    time.sleep(LONG_MS / 1000)
    os.killpg(job.pid, signal.SIGCONT)
    subject.advance(30)
    assert subject.restarts() == {}
    subject.assert_unharmed()


def test_a_launcher_that_is_suspended_over_the_last_step_misses_no_message(new_subject):
    """The trainer says more meanwhile than the sockets hold."""
    subject = new_subject(settings={"run.steps": 1500, "data.batch": 2, "validate.every_steps": 1500})
    job = subject.start()
    os.kill(job.pid, signal.SIGSTOP)
    subject.faults.set()
    wait_for(subject.run.checkpoint(1500).exists, "the last checkpoint")
    time.sleep(STALL)  # longer than a closing socket lingers
    os.kill(job.pid, signal.SIGCONT)
    job.wait()
    assert "restarting" not in job.output() and "step 1500  epoch 63  val/" in job.output()
    assert (subject.run.status()["state"], subject.restarts()) == ("finished", {})


def test_suspects_are_named_long_before_they_are_replaced(new_subject):
    subject = new_subject(settings={"run.ranks": 2, "run.stall_seconds": 1000})
    job = subject.start()
    pid = subject.signal("logger", signal.SIGSTOP)
    subject.inject('trainer send *"progress"* hold 0')  # only rank 0 sends that
    job.wait_for_output("logger is suspended")
    job.wait_for_output("trainer.0 is silent while other ranks wait")
    assert "trainer.1" not in job.output()
    os.kill(pid, signal.SIGCONT)
    subject.inject()
    subject.advance(3)
    assert subject.restarts() == {}


def test_a_rank_that_hangs_without_being_suspended_is_named(new_subject):
    subject = new_subject(settings=WATCHED | {"run.ranks": 2})
    job = subject.start()
    subject.inject('trainer send *"progress"* hold 0')
    job.wait_for_output("trainer.0 hung: no sign of life")
    subject.inject()
    subject.advance(3)
    subject.assert_unharmed()
