"""Starts Millrace and the peer on one recipe, and reads what each reports."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Settings = dict[str, Any]
Record = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
PATIENCE_SECONDS = 900
POLL_SECONDS = 0.1  # times come from the records themselves, so looking rarely costs no accuracy


@dataclass
class Bench:
    launch: Path
    python: str
    data: Path
    photos: Path
    work: Path
    try_compile: bool
    overrides: Settings  # over every row's own, to try the rows out at small sizes
    families: list[str]  # patterns for those that the rows of imported networks take
    imported: Path  # where their files are kept from one benchmark to the next
    beside: Path | None = None  # another build's `launch`, which the step rows take as the peer


def read_records(path: Path) -> list[Record]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines if line.startswith("{")]  # libraries print too


class Process:
    """A process group whose records, one JSON object a line, appear in a file."""

    def __init__(self, words: list[Any], folder: Path, records: Path | None = None, **variables: str) -> None:
        with (
            tempfile.NamedTemporaryFile(dir=folder, suffix=".out", delete=False) as output,
            tempfile.NamedTemporaryFile(dir=folder, suffix=".err", delete=False) as errors,
        ):
            self.output, self.errors = Path(output.name), Path(errors.name)
            self.path = records or self.output
            self.started = time.time()
            self.popen = subprocess.Popen(
                [str(word) for word in words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env=os.environ | variables,
                start_new_session=True,
            )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def failure(self, what: str) -> RuntimeError:
        tail = (self.output.read_text() + self.errors.read_text())[-2000:]
        return RuntimeError(f"{self.popen.args!r} {what}:\n{tail}")

    def finish(self) -> list[Record]:
        with self:
            if self.popen.wait() != 0:
                raise self.failure(f"exited with {self.popen.returncode}")
        return read_records(self.path)

    def wait_for(self, wanted: Callable[[Record], bool]) -> Record:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            over = self.popen.poll() is not None or time.monotonic() > deadline
            for record in read_records(self.path):
                if wanted(record):
                    return record
            if over:
                raise self.failure("did not get that far")
            time.sleep(POLL_SECONDS)

    def wait_for_step(self, step: int) -> Record:
        return self.wait_for(lambda record: record.get("step", 0) >= step)

    def memory_mb(self) -> float:
        """The proportional set size of the process and its descendants."""
        kilobytes, pids = 0, [str(self.popen.pid)]
        for pid in pids:
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    pids.extend((thread / "children").read_text().split())
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return kilobytes * 1024 / 1e6


def set_options(settings: Settings) -> list[str]:
    texts = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in settings.items()}
    return [word for key, text in texts.items() for word in ("--set", f"{key}={text}")]


class Match:
    """An example with some settings changed, for both sides to run."""

    def __init__(self, bench: Bench, settings: Settings, example: str = "classify") -> None:
        self.bench = bench
        self.example = example
        self.folder = Path(tempfile.mkdtemp(dir=bench.work))
        self.run = self.folder / "run"
        self.checkpoint = self.folder / "peer.pt"
        self.recipe = self.folder / "recipe.toml"

        # One step makes Millrace write out the settings in force, from which both sides then work.
        file = ROOT / f"examples/{example}.toml"
        data = self.find_data(tomllib.loads(file.read_text())["run"]["task"])
        everything = {"run.device": "cpu", "run.dir": self.run} | data | settings | bench.overrides
        launch = bench.beside or bench.launch  # an older build knows fewer keys
        words = [launch, file, *set_options(everything), "--stop-at", 1]
        Process(words, self.folder, self.run / "metrics.jsonl").finish()
        shutil.copy(self.run / "run.toml", self.recipe)

    def find_data(self, task: str) -> Settings:
        """Only classify has data from the user; the others' steps are timed on what `launch init` makes."""
        if task == "classify":
            return {"data.train": self.bench.data / "train", "data.val": self.bench.data / "val"}
        folder = self.folder / "generated"
        Process([self.bench.launch, "init", task, folder], self.folder).finish()
        data = tomllib.loads((folder / "run.toml").read_text())["data"]
        return {f"data.{split}": folder / data[split] for split in ("train", "val") if split in data}

    def count_classes(self) -> int:
        with (self.run / "checkpoints/last.safetensors").open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        return len(json.loads(header["__metadata__"]["classes"]))

    def discard(self) -> None:
        shutil.rmtree(self.folder)

    def ours(self, *words: Any) -> Process:
        """A new run."""
        shutil.rmtree(self.run, ignore_errors=True)
        return Process([self.bench.launch, self.recipe, *words], self.folder, self.run / "metrics.jsonl")

    def ask(self, command: str, launch: Path | None = None, settings: Settings | None = None) -> Record:
        words: list[str | Path] = [launch or self.bench.launch, command, self.recipe, "--json"]
        words += set_options(settings or {})
        answer: Record = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
        return answer

    def peer(self, mode: str, *words: Any, **variables: str) -> Process:
        command = [self.bench.python, ROOT / "bench/peer.py", mode, self.recipe, *words]
        return Process(command, self.folder, None, **variables)

    def timm(self, mode: str, *words: Any) -> Record:
        command = [self.bench.python, ROOT / "bench/timm_peer.py", mode, self.recipe, *words]
        return Process(command, self.folder).finish()[-1]

    def peer_speed(self, mode: str, *words: Any) -> float:
        return float(self.peer(mode, *words).finish()[-1]["samples_per_s"])

    def step_speed(self, warm_up: int, steps: int, words: list[Any]) -> float:
        """Of the training step in PyTorch: torchvision's model for classify, and else the example's twin."""
        words = ["--warm-up", warm_up, "--steps", steps, *words]
        if self.example == "classify":
            return self.peer_speed("step", *words)
        command = [
            self.bench.python,
            ROOT / "bench/twin_step.py",
            self.recipe,
            "--twin",
            self.example,
            *words,
        ]
        script = Process([*command, "--classes", self.count_classes()], self.folder)
        return float(script.finish()[-1]["samples_per_s"])


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
