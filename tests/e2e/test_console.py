"""A reader of the launcher's output that stops reading, as a pager does."""

import fcntl
import os
import signal
import subprocess
from collections.abc import Iterator

import pytest
from harness import DEADLINE, LAUNCH, environment, wait_for


@pytest.fixture
def full_pipe() -> Iterator[tuple[int, int]]:
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    yield reader, writer
    os.close(reader)
    os.close(writer)


@pytest.fixture
def start(subject, full_pipe) -> Iterator:
    """Starts the subject with its output in the full pipe, and returns once it trains."""
    processes: list[subprocess.Popen] = []

    def started(errors) -> subprocess.Popen:
        command, env = [LAUNCH, subject.run.file], environment(subject.faults.environment)
        processes.append(subprocess.Popen(command, stdout=full_pipe[1], stderr=errors, env=env))
        subject.run.wait_for_step(7)
        return processes[-1]

    yield started
    for process in processes:
        process.kill()


@pytest.mark.parametrize("errors", [subprocess.STDOUT, subprocess.PIPE], ids=["both", "output"])
def test_a_full_pipe_holds_up_no_restart_and_no_signal(subject, start, errors):
    process = start(errors)
    subject.signal("trainer.0", signal.SIGKILL)
    wait_for(subject.restarts, "a restart")
    subject.advance(3)
    process.terminate()
    _, said = process.communicate(timeout=DEADLINE)
    assert process.returncode == 75 and subject.saved_steps()
    assert "val/top1" in (subject.run.folder / "logs" / "launch.log").read_text()
    assert said is None or (b"trainer.0 was killed" in said and b"launch.log" in said)


def test_a_reader_that_comes_back_misses_nothing(subject, start, full_pipe):
    process = start(subprocess.STDOUT)
    with open(full_pipe[0], closefd=False) as output:
        lines = (line for line in output if line != "\n")
        assert [next(lines).split()[0] for _ in range(3)] == ["Run", "Data", "Model"]
        assert next(line for line in lines if "val/top1" in line).startswith("step 6 ")
        subject.run.command("stop")
        assert any(line.startswith("Stopped at step") for line in lines)
    assert process.wait(DEADLINE) == 0
