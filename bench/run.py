"""Measures Millrace beside tuned PyTorch, and prints a Markdown table.

The two take turns, and swap who goes first each round. A figure is the median over the rounds, with the
least and the most. A gain is taken within each round, and is above 1 when Millrace is better.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from contestants import ROOT, Bench
from measures import Measure
from rows import ROWS


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def summary(values: Sequence[float]) -> str:
    spread = f" ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else ""
    return figure(statistics.median(values)) + spread


def table_lines(measure: Measure, rounds: int) -> Iterator[str]:
    ours: list[list[float]] = []
    peer: list[list[float]] = []
    turns = [(ours, measure.ours), (peer, measure.peer)]
    for _ in range(rounds):
        for results, side in turns:
            results.append(side())
        turns.reverse()
    for index, line in enumerate(measure.lines):
        mine, theirs = [result[index] for result in ours], [result[index] for result in peer]
        pairs = zip(mine, theirs, strict=True) if line.higher_is_better else zip(theirs, mine, strict=True)
        gains = [above / below if below else float("inf") for above, below in pairs]
        note = "" if index else measure.note
        yield f"| {line.title} | {summary(mine)} | {summary(theirs)} | {summary(gains)} | {note} |"


def describe_peer(bench: Bench) -> str:
    if bench.beside:
        return f"beside {bench.beside}"
    probe = [bench.python, "-c", "import torch, torchvision; print(torch.__version__)"]
    found = subprocess.run(probe, capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"{bench.python} lacks PyTorch or torchvision; name an interpreter that has them")
    return f"PyTorch {found.stdout.strip()}" + ("" if bench.try_compile else " without torch.compile")


def heading(bench: Bench, rounds: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1].strip() if model else os.uname().machine
    facts = [
        f"{len(os.sched_getaffinity(0))} cores of {processor}",
        f"load average {os.getloadavg()[0]:.1f} at the start",
        describe_peer(bench),
        f"rounds: {rounds}",
        *(f"changed to {key} = {value}" for key, value in bench.overrides.items()),
    ]
    peer = "Other build" if bench.beside else "PyTorch"
    return "; ".join(facts) + f"\n\n| Measure | Millrace | {peer} | Gain | Notes |\n" + "| --- " * 5 + "|"


def clock_ticks() -> tuple[int, int]:
    """Of all cores: those that a hypervisor gave to others, and the total."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds class folders under train/ and val/")
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(ROWS)}; by default all")
    parser.add_argument("--photos", type=Path, help="class folders for the loader rows; by default train/")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--beside", type=Path, metavar="BUILD", help="time steps against another build")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="let the peer use torch.compile where it wins")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for both sides")
    parser.add_argument("--families", nargs="+", default=["*"], metavar="PATTERN", help="such as 'timm:*'")
    options = parser.parse_intermixed_args()
    rows = [name for name in ROWS if name.startswith("step-") or not options.beside]
    if unknown := [name for name in options.rows if name not in rows]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(rows)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not all((options.data / split).is_dir() for split in ("train", "val")):
        parser.error(f"{options.data} must hold the folders train and val")

    failed = False
    start = clock_ticks()
    # Not in /tmp, which may be memory: checkpoints should go to a real disk.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.build) as work:
        bench = Bench(
            launch=options.build.resolve() / "bin/launch",
            python=sys.executable,
            data=options.data.resolve(),
            photos=(options.photos or options.data / "train").resolve(),
            work=Path(work).resolve(),
            try_compile=options.compile,
            overrides=dict(setting.split("=", 1) for setting in options.set),
            families=options.families,
            imported=options.build.resolve() / "networks",
            beside=options.beside and options.beside.resolve() / "bin/launch",
        )
        print(heading(bench, options.rounds), flush=True)
        for name in options.rows or rows:
            try:
                for measure in ROWS[name](bench):
                    print(*table_lines(measure, options.rounds), sep="\n", flush=True)
            except (RuntimeError, subprocess.CalledProcessError) as error:
                print(f"| {name} | failed | | | |", flush=True)
                print(error, file=sys.stderr)
                failed = True
    stolen, total = (now - then for now, then in zip(clock_ticks(), start, strict=True))
    if stolen:
        print(f"\nThe host of this virtual machine took {stolen / total:.1%} of the time.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
