"""Measures a run that has less of the machine than it would like, and prints a Markdown table.

core    ResNet-18 with two compute threads on one core, against one thread there
free    the same on two cores, alone and beside a busy process
mount   io_uring against pread, on a mount that takes 2 ms for each request; it needs root
labels  one multilabel validation of 8,000 images with 8,000 classes
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scale import Row, class_folders, tiny_images

CORES = sorted(os.sched_getaffinity(0))
STEPS = 6
CANNOT_MOUNT = 77


@dataclass
class Rig:
    build: Path
    work: Path

    def settings(self, **settings: object) -> Path:
        """Writes a run.toml whose run has not begun. data_size is data.size."""
        shutil.rmtree(self.work / "runs", ignore_errors=True)
        file = self.work / "run.toml"
        lines = [
            f"{key.replace('_', '.', 1)} = {json.dumps(value, default=str)}\n"
            for key, value in settings.items()
        ]
        file.write_text("".join(lines))
        return file

    def start(self, cores: list[int], **settings: object) -> subprocess.Popen[bytes]:
        words = ["taskset", "--cpu-list", ",".join(map(str, cores)), str(self.build / "bin/launch")]
        file = self.settings(run_device="cpu", data_threads=1, **settings)
        return subprocess.Popen([*words, str(file)], stdout=subprocess.DEVNULL)

    def metrics(self) -> list[dict[str, Any]]:
        file = self.work / "runs/run/metrics.jsonl"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def finish(run: subprocess.Popen[bytes]) -> tuple[float, float]:
    """The processor time of all its processes, and the peak bytes of the largest."""
    _, status, usage = os.wait4(run.pid, 0)
    run.returncode = os.waitstatus_to_exitcode(status)
    assert run.returncode == 0, "the run failed"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def crowd(launcher: int, core: int) -> None:
    """Moves every thread of a live run to that core."""
    for stage in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
        for thread in os.listdir(f"/proc/{stage}/task"):
            os.sched_setaffinity(int(thread), {core})


def resnet(rig: Rig, threads: int, cores: list[int], crowded: bool = False) -> str:
    run = rig.start(
        cores,
        run_task="classify",
        run_steps=STEPS,
        run_threads=threads,
        data_train=class_folders(rig.work, 1000),
        data_size=128,
        data_batch=32,
        model_arch="resnet18",
        log_every_steps=1,
    )
    if crowded:
        while not rig.metrics() and run.poll() is None:
            time.sleep(0.05)
        crowd(run.pid, cores[0])
    seconds, _ = finish(run)
    rates = [row["perf/samples_per_s"] for row in rig.metrics() if "perf/samples_per_s" in row]
    return f"{statistics.median(rates[-3:]):.1f} samples/s; {seconds:.1f} s of CPU for {STEPS} steps"


def core(rig: Rig) -> Iterator[Row]:
    """libgomp spins little if it starts with more threads than cores, so the last is the hard case."""
    yield "one thread on one core", resnet(rig, 1, CORES[:1])
    yield "two threads, started on one core", resnet(rig, 2, CORES[:1])
    yield "two threads, moved to one core", resnet(rig, 2, CORES[:2], crowded=True)


def free(rig: Rig) -> Iterator[Row]:
    yield "two threads on two cores", resnet(rig, 2, CORES[:2])
    busy = subprocess.Popen(["sh", "-c", "while :; do :; done"])
    try:
        os.sched_setaffinity(busy.pid, CORES[:2])
        yield "the same, beside a busy process", resnet(rig, 2, CORES[:2])
    finally:
        busy.kill()
        busy.wait()


def read_from_afar(rig: Rig, reader: str, batches: int) -> subprocess.CompletedProcess[str]:
    """The loader's use is on standard output, and the server's requests on standard error."""
    folder, mount = rig.work / "server", rig.work / "mount"
    if not folder.exists():
        mount.mkdir()
        for label in "ab":
            tiny_images(folder / label, [f"{number}.pgm" for number in range(48)])
    file = rig.settings(
        run_task="classify",
        data_train=mount,
        data_size=8,
        data_batch=32,
        data_threads=1,
        data_cache="off",
        data_reader=reader,
    )
    drivers = rig.build / "tests/drivers"
    words = [drivers / "slow_mount", folder, mount, 2, drivers / "loader", "measure", batches, file]
    return subprocess.run([str(word) for word in words], capture_output=True, text=True)


def mount(rig: Rig) -> Iterator[Row]:
    batches = 30
    for name, reader in (("io_uring", "auto"), ("pread", "pread")):
        done = read_from_afar(rig, reader, batches)
        assert done.returncode == 0, done.stderr
        _, indexed, *_, end = map(json.loads, done.stdout.splitlines())
        requests = json.loads(done.stderr.splitlines()[-1])
        at_once = ", ".join(f"{kind} {seen['at_once']}" for kind, seen in requests.items())
        rate = batches * 32 / (end["seconds"] - indexed["seconds"])
        yield f"slow mount, {name}", f"{rate:,.0f} files/s; most at once: {at_once}"


def validate_labels(rig: Rig, samples: int, classes: int, ranks: int = 1) -> tuple[float, float]:
    """One step and one validation. Each image has five labels, and every class has some."""
    listing = rig.work / f"labels-{samples}-{classes}" / "labels.csv"
    if not listing.exists():
        listing.parent.mkdir()
        for number in range(samples):  # all different, or there would be nothing to learn
            (listing.parent / f"{number}.pgm").write_bytes(b"P5 2 2 255 " + number.to_bytes(3) + b"\xff")
        tags = (" ".join(f"c{(5 * number + i) % classes}" for i in range(5)) for number in range(samples))
        listing.write_text("image,tags\n" + "".join(f"{n}.pgm,{line}\n" for n, line in enumerate(tags)))
    run = rig.start(
        CORES,
        run_task="multilabel",
        run_steps=1,
        run_ranks=ranks,
        run_threads=1,
        data_train=listing,
        data_val=listing,
        data_size=8,
        data_batch=32,
        model_arch="resnet_small",
        model_width=8,
        model_blocks=1,
    )
    return finish(run)


def labels(rig: Rig) -> Iterator[Row]:
    seconds, peak = validate_labels(rig, 8000, 8000)
    yield "validation of 8,000 by 8,000", f"{seconds:.1f} s of CPU, peak {peak / 1e6:.0f} MB"


ROWS = {row.__name__: row for row in (core, free, mount, labels)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="by default all")
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    options = parser.parse_args()
    if not set(options.rows) <= set(ROWS):
        parser.error(f"choose from {', '.join(ROWS)}")

    print(f"{len(CORES)} cores; load average {os.getloadavg()[0]:.1f}\n\n| Measure | Result |\n| --- | --- |")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.build) as work:
        for name in options.rows or ROWS:
            for title, result in ROWS[name](Rig(options.build.resolve(), Path(work).resolve())):
                print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
