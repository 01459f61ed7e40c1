"""Kills and signals a sweep, its launchers and their stages, and demands an undisturbed sweep's results."""

import argparse
import contextlib
import json
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Job, Run, is_alive, launch
from outcome import assert_no_crash, assert_same_outcome
from probe import read_proc, stage_pids
from recipes import classify

SETTINGS = {
    "run.steps": 160,
    "run.max_restarts": 1000,
    "validate.every_steps": 10,
    "checkpoint.every_steps": 13,
}
TRIES = ["--try", "optimizer.lr=0.002,0.05,1e30", "--try", "run.seed=1,2", "--halve", "--jobs", "2", "--json"]
SURVIVED = ("kill a launcher", "kill a stage")
KINDS = ("kill everything", "kill the sweep", "signal the sweep", "Ctrl-C", *SURVIVED)


def trial(base: Run, folder: Path) -> Run:
    """One of a sweep's run folders, for the harness's readers."""
    run = Run.__new__(Run)
    run.file, run.folder, run.settings, run.jobs = base.file, folder, base.settings, []
    return run


def launchers(job: Job) -> list[int]:
    return [int(pid) for pid in read_proc(job.pid, f"task/{job.pid}/children").split()]


def strike(job: Job, kind: str, dice: random.Random) -> bool:
    """False if there was nobody to strike."""
    children = launchers(job)
    stages = [pid for child in children for pid in stage_pids(child).values()]
    if not stages:
        return False
    pid, number = {
        "kill everything": (-job.pid, signal.SIGKILL),
        "kill the sweep": (job.pid, signal.SIGKILL),
        "signal the sweep": (job.pid, signal.SIGTERM),
        "Ctrl-C": (-job.pid, signal.SIGINT),
        "kill a launcher": (dice.choice(children), signal.SIGKILL),
        "kill a stage": (dice.choice(stages), signal.SIGKILL),
    }[kind]
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
    return True


def play(words: list, log: Path, dice: random.Random, hits: Counter, count: int) -> list[dict]:
    """Gives the command again and again until it ends well, and returns its table."""
    while True:
        job = Job(words, log)
        try:
            kinds = []
            while job.process.poll() is None and hits.total() < count:
                time.sleep(dice.uniform(0, 0.5))
                kind = min(dice.sample(KINDS, len(KINDS)), key=hits.__getitem__)
                if is_alive(job.pid) and strike(job, kind, dice):
                    hits[kind] += 1
                    kinds.append(kind)
                    if kind not in SURVIVED:
                        break
            code = job.wait(None)
        except BaseException:
            job.kill()
            raise
        if code == 0:
            return json.loads(job.output().splitlines()[-1])
        assert kinds and kinds[-1] not in SURVIVED and code in (-signal.SIGKILL, 75), job.output()


def disturb(root: Path, count: int, seed: int) -> Counter:
    base = Run(root, "base", classify(root / "data") | SETTINGS)
    expected = json.loads(launch("sweep", base.file, *TRIES, "--out", root / "undisturbed").stdout)
    assert Counter(row["state"] for row in expected) == {"finished": 2, "stopped": 2, "diverged": 2}
    dice, hits, sweeps = random.Random(seed), Counter(), 0
    while hits.total() < count:
        sweeps += 1
        words = ["sweep", base.file, *TRIES, "--out", root / f"sweep-{sweeps}"]
        table = play(words, root / f"sweep-{sweeps}.out", dice, hits, count)
        for row, wanted in zip(table, expected, strict=True):
            assert row | {"run": None} == wanted | {"run": None}, f"{row} in place of {wanted}"
            ours, theirs = (trial(base, Path(one["run"])) for one in (row, wanted))
            if row["state"] != "diverged":
                assert_no_crash(ours)
                assert_same_outcome(ours, theirs)
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60, help="of disturbances")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="millrace-chaos-") as root:
        print(f"The sweeps are identical after {dict(disturb(Path(root), options.count, options.seed))}")


if __name__ == "__main__":
    main()
