"""Kills, hangs, restarts and stops runs at random, and demands the results of an undisturbed run.

The seed fixes the dice, but not the scheduler: to study a failure, read the folder that it leaves.
"""

import argparse
import contextlib
import random
import shutil
import tempfile
import time
import tomllib
from pathlib import Path

from faults import Faults
from harness import DEADLINE, EMULATION, Job, Run
from monkey import Monkey, Tally
from outcome import assert_no_crash, assert_same_outcome, assert_tensorboard_agrees
from placement import PLACES, Placement
from probe import read_proc, stage_pids
from recipes import RECIPES, WHOLE_RECIPE

# The periods share no factor, so that logging, validation and checkpoints meet in every combination.
SETTINGS = {
    "run.max_restarts": 1000,
    "run.stall_seconds": 1,
    "run.grace_seconds": 10 * DEADLINE,  # so that no timeout hides a stage that waits in vain
    "log.every_steps": 3,
    "log.histograms_every_steps": 101,
    "validate.every_steps": 10,
    "checkpoint.every_steps": 13,
    "checkpoint.keep": 2,
}
SLOW_DISK = ("checkpointer write * delay 1", "checkpointer sync * delay 3", "logger sync * delay 3")
SPARE_DISTURBANCES = 200  # beyond the count, for phases that have not been hit yet


def parse(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="the least number of disturbances")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--task", choices=RECIPES, default="classify")
    parser.add_argument("--whole-recipe", action="store_true", help="classify with all of today's recipe")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--steps", type=int, default=400, help="of each run")
    parser.add_argument("--emulation", action="store_true", help="use the CUDA emulation, over CUDA IPC")
    parser.add_argument("--network", type=Path, help="a network file to train")
    parser.add_argument("--place", choices=PLACES, default="loose", help="where the data is")
    parser.add_argument("--mirror", action="store_true", help="keep one, and lose the machine now and then")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="VALUE is TOML")
    return parser.parse_args(words)


def settings_of(options: argparse.Namespace, root: Path) -> dict:
    settings = SETTINGS | {"run.steps": options.steps, "run.ranks": options.ranks}
    settings |= RECIPES[options.task](root / "data")
    if options.whole_recipe:
        settings |= WHOLE_RECIPE
    if options.emulation:
        settings["run.device"] = "cuda"
    if options.network:
        settings |= {
            "model.arch": None,
            "model.network": options.network.resolve(),
            "data.size": None,
            "model.dropout": None,
        }
    for key, _, value in (word.partition("=") for word in options.set):
        settings[key] = tomllib.loads(f"value = {value}")["value"]
    return settings


def copies_to_device(job: Job) -> bool:
    return "millrace-cuda-ipc.so" in read_proc(stage_pids(job.pid).get("loader", 0), "maps")


def train_in_peace(run: Run, env: dict) -> None:
    """It may take any time, since its own launcher notices a hang."""
    job = run.start(env=env)
    try:
        if run.settings["run.device"] == "cuda":
            job.until(lambda: copies_to_device(job), "the loader to use CUDA IPC")
        assert job.process.wait() == 0, job.output()
    finally:
        run.kill()


def disturb(options: argparse.Namespace, root: Path) -> None:
    """Raises AssertionError if a run goes wrong, or a phase was never hit."""
    settings = settings_of(options, root)
    with contextlib.ExitStack() as servers:
        disturb_in(Placement(options.place, root, settings, servers), options, settings, root)


def disturb_in(placement: Placement, options: argparse.Namespace, settings: dict, root: Path) -> None:
    """The undisturbed run has loose files, wherever the others have theirs."""
    faults = Faults(root / "faults")
    faults.set(*SLOW_DISK)
    env = {"MILLRACE_CUDA_DIR": EMULATION, "XDG_CACHE_HOME": root} if options.emulation else {}
    if options.emulation:  # only a card's first run tries the schemes, and chooses kernels for that
        Run(root, "first", settings | {"run.stall_seconds": None}).start("--stop-at", 1, env=env).wait()
    reference = Run(root, "undisturbed", settings | {"run.stall_seconds": None})
    train_in_peace(reference, env)
    env |= faults.environment | placement.environment
    last_step = reference.status()["step"]  # validate.patience may end a run early

    tally = Tally(["loader", *(f"trainer.{rank}" for rank in range(options.ranks)), "logger", "checkpointer"])
    dice = random.Random(options.seed)

    def wants_more() -> bool:
        return tally.total() < options.count + (SPARE_DISTURBANCES if tally.missed() else 0)

    runs = 0
    while wants_more():
        runs += 1
        mirror = {"checkpoint.mirror": f"{placement.mirrors}/{runs}", "checkpoint.lease_seconds": 0.3}
        run = Run(root, f"run-{runs}", settings | placement.settings | (mirror if options.mirror else {}))
        try:
            Monkey(run, env, tally, dice, last_step).play(wants_more)
        finally:
            run.kill()
        assert_no_crash(run)
        assert_same_outcome(run, reference)
        assert_tensorboard_agrees(run, reference)
        print(f"run {runs} is identical after {len(run.jobs)} launches; {tally.total()} disturbances so far")
    print(tally)
    assert not tally.missed(), f"never hit: {tally.missed()}"


def main() -> None:
    options = parse()
    root = Path(tempfile.mkdtemp(prefix="millrace-chaos-"))
    start = time.monotonic()
    try:
        disturb(options, root)
    except BaseException:
        print(f"The runs, their output and a diary of each are in {root}")
        raise
    shutil.rmtree(root)
    print(f"Passed in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
