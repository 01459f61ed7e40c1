"""Drives `launch` as a user would: generated data, a tiny run.toml, and readers of what a run leaves."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("MILLRACE_BUILD", "build")).resolve()
LAUNCH = BUILD / "bin" / "launch"
EMULATION = BUILD / "emulation"
FORMATS = ROOT / "tests" / "formats"
SANITIZED = bool(os.environ.get("MILLRACE_SANITIZE"))
DEADLINE = 120  # seconds; reached only when something is wrong
CLASSES = {"blue": (40, 60, 200), "green": (50, 190, 70), "red": (210, 50, 40)}

# On the `dataset` fixture, an epoch is 6 steps.
TINY = {
    "run.task": "classify",
    "run.steps": 20,
    "run.device": "cpu",
    "run.precision": "fp32",
    "run.threads": 1,
    "data.size": 16,
    "data.batch": 8,
    "data.threads": 1,
    "model.arch": "resnet_small",
    "model.width": 8,
    "model.blocks": 1,
    "optimizer.lr": 0.02,
    "log.every_steps": 1,
}
ENDLESS = {"run.steps": 10_000_000, "schedule.kind": "constant"}


def make_class_folders(root: Path, per_class: int, seed: int = 0, classes: dict = CLASSES) -> Path:
    """Noisy JPEGs of assorted sizes, whose colour gives the class away."""
    random = np.random.default_rng(seed)
    for name, colour in classes.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            pixels = random.normal(colour, 40, (*random.integers(20, 41, 2), 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name / f"{number:03}.jpg")
    return root


def toml(value) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


def write_settings(file: Path, settings: dict) -> None:
    """One dotted key a line, in their order. None leaves a key out."""
    lines = [f"{key} = {toml(value)}\n" for key, value in settings.items() if value is not None]
    file.write_text("".join(lines))


def set_options(settings: dict) -> list[str]:
    """The same for a command line."""
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def environment(extra: dict | None = None) -> dict:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    return inherited | {"OMP_WAIT_POLICY": "passive"} | {k: str(v) for k, v in (extra or {}).items()}


def launch(
    *words, expect: int | None = 0, cwd=None, env: dict | None = None, seconds: float = DEADLINE
) -> subprocess.CompletedProcess:
    """Runs `launch` to its end and checks the exit code, unless `expect` is None."""
    command = [str(word) for word in (LAUNCH, *words)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=cwd,
        env=environment(env),
        timeout=seconds,
        check=False,
    )
    assert expect in (None, done.returncode), f"exit {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def on_a_terminal(columns: int, *words, env: dict | None = None) -> str:
    """What `launch` shows on a terminal of that width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = ["setsid", "--ctty", "--wait", LAUNCH, *words]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment(env))
    os.close(theirs)
    shown = b""
    try:
        while data := os.read(ours, 4096):
            shown += data
    except OSError:  # the last writer has gone
        os.close(ours)
    assert process.wait(DEADLINE) == 0, shown
    return shown.decode()


def wait_for(condition: Callable, what: str = "a condition", seconds: float = DEADLINE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def read_metrics(folder: Path) -> list[dict]:
    """The whole lines of a run folder's metrics.jsonl."""
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().split("\n")[:-1]]


def model_of(tensors: dict) -> dict:
    """The network's part of a checkpoint, under the names that `launch export` gives it."""
    return {
        name.removeprefix("model."): value for name, value in tensors.items() if name.startswith("model.")
    }


def assert_same_tensors(ours: dict, theirs: dict) -> None:
    assert ours and ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()] == []


class Job:
    """A `launch` in the background, leading a process group of its own."""

    def __init__(self, words: list, log: Path, env: dict | None = None, prefix: tuple = ()):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [str(word) for word in (*prefix, LAUNCH, *words)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment(env),
                start_new_session=True,
            )
        self.pid = self.process.pid

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait(self, expect: int | None = 0) -> int:
        code = self.process.wait(DEADLINE)
        assert expect in (None, code), f"exit {code}:\n{self.output()}"
        return code

    def until(self, condition: Callable, what: str = "a condition"):
        """As wait_for, but fails at once if the job ends first."""

        def check():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"ended before {what}:\n{self.output()}"
            return value

        return wait_for(check, what)

    def wait_for_output(self, text: str) -> None:
        self.until(lambda: text in self.output(), repr(text))

    def kill(self) -> None:
        """Kills the launcher and all its stages."""
        if self.process.returncode is not None and Path(f"/proc/{self.pid}").exists():
            return  # the id has gone to another process, which it can only once the whole group has ended
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


class Run:
    """NAME.toml and its run folder, runs/NAME. Settings are dotted keys over TINY; None leaves one out."""

    def __init__(self, root: Path, name: str, settings: dict):
        self.file = root / f"{name}.toml"
        self.folder = root / "runs" / name
        self.settings = dict(TINY)
        self.jobs: list[Job] = []
        self.edit(settings)

    def edit(self, settings: dict) -> None:
        self.settings = {key: value for key, value in (self.settings | settings).items() if value is not None}
        write_settings(self.file, self.settings)

    def train(self, *words, **options) -> subprocess.CompletedProcess:
        return launch(self.file, *words, **options)

    def command(self, name: str, *words, **options) -> subprocess.CompletedProcess:
        return launch(name, self.file, *words, **options)

    def ask(self, name: str, *words, **options) -> dict:
        """What a command answers with --json."""
        return json.loads(self.command(name, *words, "--json", **options).stdout)

    def start(self, *words, **options) -> Job:
        log = self.file.with_suffix(f".{len(self.jobs)}.out")
        self.jobs.append(Job([self.file, *words], log, **options))
        return self.jobs[-1]

    def status(self) -> dict:
        """Empty until the run folder has been made."""
        done = launch("status", self.folder, "--json", expect=None)
        return json.loads(done.stdout) if done.returncode == 0 else {}

    def stage(self, name: str) -> dict:
        return next(stage for stage in self.status()["stages"] if stage["name"] == name)

    def wait_for_step(self, step: int) -> dict:
        """Waits until every stage works and that step is finished, and returns the status."""

        def reached():
            status = self.status()
            working = status.get("state") == "running" and all(
                stage["state"] == "running" for stage in status["stages"]
            )
            return working and status["step"] >= step and status

        return (self.jobs[-1].until if self.jobs else wait_for)(reached, f"step {step}")

    def metrics(self) -> list[dict]:
        return read_metrics(self.folder)

    def series(self, tag: str) -> list[tuple[int, float]]:
        return [(row["step"], row[tag]) for row in self.metrics() if tag in row]

    def checkpoint(self, which: str | int = "last") -> Path:
        stem = f"step-{which:08}" if isinstance(which, int) else which
        return self.folder / "checkpoints" / f"{stem}.safetensors"

    def tensors(self, which: str | int = "last") -> dict[str, np.ndarray]:
        return load_file(self.checkpoint(which))

    def weights(self) -> dict[str, np.ndarray]:
        """The last tensors without the bookkeeping, in which a stop may still owe a step's validation."""
        return {name: value for name, value in self.tensors().items() if not name.startswith("state.")}

    def metadata(self, which: str | int = "last") -> dict[str, str]:
        with safe_open(self.checkpoint(which), "numpy") as file:
            return file.metadata()

    def kill(self) -> None:
        """Ends whatever is left of this run, a detached launcher included."""
        for job in self.jobs:
            job.kill()
        status = self.status() if self.folder.exists() else {}
        if status.get("state") in ("starting", "running"):
            with contextlib.suppress(ProcessLookupError):
                for pid in (status["pid"], *(stage["pid"] for stage in status["stages"] if stage["pid"])):
                    os.kill(pid, signal.SIGKILL)


def assert_close_curves(ours: Run, theirs: Run, *tags: str, rtol: float = 1e-3) -> None:
    for tag in tags:
        assert ours.series(tag), f"{tag} was not logged"
        np.testing.assert_allclose(ours.series(tag), theirs.series(tag), rtol=rtol, err_msg=tag)
