"""`launch sweep`."""

import json
import os
import signal
import tomllib
from pathlib import Path

import pytest
from harness import ENDLESS, Job, Run, assert_same_tensors, launch
from outcome import assert_same_outcome
from probe import read_proc
from sweeps import KINDS, disturb, launchers, trial


def sweep(run: Run, *words, **options) -> list[dict]:
    return json.loads(
        run.command("sweep", *words, "--out", run.file.parent / "out", "--json", **options).stdout
    )


def stored(row: dict) -> dict:
    return tomllib.loads((Path(row["run"]) / "run.toml").read_text())


def stamps(folder: Path) -> dict:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_each_run_of_a_grid_has_the_bits_of_one_launched_by_hand(new_run, tmp_path):
    base = new_run("base")
    tries = ["--try", "optimizer.lr=0.01, 1e30,0.05", "augment.crop_area=[0.5, 1],1", "--set", "run.seed=3"]
    rows = sweep(base, *tries, "--jobs", 3)
    assert [tuple(row["settings"].values()) for row in rows] == [
        (area, lr) for lr in (0.01, 1e30, 0.05) for area in ([0.5, 1], 1)
    ]
    assert [row["state"] for row in rows] == ["finished"] * 2 + ["diverged"] * 2 + ["finished"] * 2
    assert sorted(Path(row["run"]) for row in rows) == sorted((tmp_path / "out").iterdir())
    assert not base.folder.exists()
    for number in (0, 5):
        by_hand = new_run(f"hand-{number}", rows[number]["settings"] | {"run.seed": 3})
        by_hand.train()
        assert_same_outcome(trial(base, Path(rows[number]["run"])), by_hand)

    before = stamps(tmp_path / "out")
    assert sweep(base, *tries) == rows
    shown = base.command("sweep", *tries, "--out", tmp_path / "out").stdout
    assert (
        shown.partition("\n\n")[2].splitlines()[0]
        == launch("compare", tmp_path / "out").stdout.splitlines()[0]
    )
    assert stamps(tmp_path / "out") == before, "a finished sweep launches nothing"

    wider = sweep(
        base, "--try", "augment.crop_area=[0.5, 1],1", "--try", "optimizer.lr=0.05,0.2", *tries[-2:]
    )
    assert len({row["run"] for row in rows + wider}) == len(list((tmp_path / "out").iterdir())) == 8


def test_runs_at_once_share_the_cores_and_keep_their_share(new_run):
    base = new_run("base", {"run.threads": None, "data.threads": None})
    first = sweep(base, "--try", "run.seed=1,2", "--jobs", 2)
    threads = stored(first[0])["run"]["threads"]
    assert 1 <= threads <= max(1, len(os.sched_getaffinity(0)) // 2)
    later = sweep(base, "--try", "run.seed=1,3", "--jobs", 1)
    assert [stored(row)["run"]["threads"] for row in later] == [threads, "auto"]

    again = base.file.parent / "again"
    launch(first[1]["run"], "--set", f"run.dir={again}")
    assert_same_tensors(trial(base, again).tensors(), trial(base, Path(first[1]["run"])).tensors())


def test_draws_lie_in_their_ranges_and_more_of_them_extend_the_sweep(new_run):
    base = new_run("base", {"run.steps": 1})
    tries = [
        "--try",
        "optimizer.lr=log:1e-6..0.1",
        "--try",
        "data.batch=2..5",
        "--try",
        "optimizer.kind=sgd,adam",
    ]
    few, more = (sweep(base, *tries, "--draws", draws, "--jobs", 2) for draws in (3, 12))
    assert [row["run"] for row in more[:3]] == [row["run"] for row in few]
    rates = [row["settings"]["optimizer.lr"] for row in more]
    assert 1e-6 <= min(rates) < 1e-4 < 1e-2 < max(rates) <= 0.1 and len(set(rates)) == 12
    assert {row["settings"]["data.batch"] for row in more} == {2, 3, 4, 5}
    assert len(sweep(base, "--try", "run.seed=1..2", "--draws", 5)) == 2


def test_halving_trains_on_with_the_better_half(new_run):
    base = new_run("base", {"run.steps": 42, "checkpoint.best": "val/loss"})
    tries = ["--try", "optimizer.lr=0,1e-4,0.001,0.003,0.01,0.03,1e30", "--jobs", 2]
    rows = sweep(base, *tries, "--halve")
    runs = [trial(base, Path(row["run"])) for row in rows[:-1]]

    def better(entrants: list[Run], step: int, count: int) -> list[Run]:
        return sorted(entrants, key=lambda run: min(v for at, v in run.series("val/loss") if at <= step))[
            :count
        ]

    second = better(runs, 12, 4)  # the first validations from a quarter and a half of the steps on
    last = better(second, 24, 2)
    assert [row["step"] for row in rows[:-1]] == [
        42 if r in last else 24 if r in second else 12 for r in runs
    ]
    assert sweep(base, *tries, "--halve") == rows

    whole = sweep(base, *tries)
    assert [row["state"] for row in whole] == ["finished"] * 6 + ["diverged"]
    by_hand = new_run("hand", base.settings | {"optimizer.lr": 1e-4})
    by_hand.train()
    assert_same_outcome(runs[1], by_hand)


def test_halving_needs_validations_on_the_way(new_run, tmp_path):
    base = new_run("base", {"validate.every_epochs": 0})
    done = base.command("sweep", "--try", "run.seed=1,2", "--halve=1", "--out", tmp_path / "out")
    assert "none can be halved" in done.stderr and done.stdout.count(" finished ") == 2


def test_a_disturbed_sweep_ends_as_an_undisturbed_one(tmp_path):
    assert disturb(tmp_path, count=len(KINDS), seed=1).keys() == set(KINDS)


def test_a_signal_stops_every_run_with_a_checkpoint_and_a_second_sweep_is_refused(new_run, tmp_path):
    base = new_run("base", ENDLESS)
    words = ["sweep", base.file, "--try", "run.seed=1,2,3", "--jobs", 2, "--out", tmp_path / "out"]
    base.jobs.append(job := Job(words, tmp_path / "log"))
    runs = [trial(base, tmp_path / "out" / f"run.seed={seed}") for seed in (1, 2)]
    for run in runs:
        run.wait_for_step(3)
    assert "already running" in launch(*words, expect=2).stderr
    os.killpg(job.pid, signal.SIGINT)
    job.wait(75)
    assert "the same command continues the sweep" in job.output()
    assert [run.status()["state"] for run in runs] == ["stopped"] * 2
    assert all(int(run.metadata()["step"]) == run.status()["step"] for run in runs)
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_each_gpu_gets_a_run(new_run, emulation, tmp_path):
    base = new_run("base", ENDLESS | {"run.device": "cuda"})
    words = ["sweep", base.file, "--try", "run.seed=1,2,3", "--out", tmp_path / "out"]
    base.jobs.append(job := Job(words, tmp_path / "log", emulation | {"CUDA_VISIBLE_DEVICES": "5,GPU-7f"}))
    for seed in (1, 2):
        status = trial(base, tmp_path / "out" / f"run.seed={seed}").wait_for_step(1)
        assert [stage["name"] for stage in status["stages"]][3:] == ["trainer.0"]
    variables = [word for pid in launchers(job) for word in read_proc(pid, "environ").split("\0")]
    assert sorted(word for word in variables if word.startswith("CUDA_VISIBLE")) == [
        "CUDA_VISIBLE_DEVICES=5",
        "CUDA_VISIBLE_DEVICES=GPU-7f",
    ]


def test_a_run_that_fails_leaves_the_others_and_is_tried_again(run, dataset, tmp_path):
    tries = [
        "--try",
        f"data.val={tmp_path}/late,{dataset}/val",
        "--set",
        f"checkpoint.mirror={tmp_path}/mirror",
    ]
    done = run.command("sweep", *tries, "--out", tmp_path / "out", expect=2)
    assert "late does not exist" in done.stderr and "1 of the 2 runs ended early" in done.stderr
    assert done.stdout.count(" finished") == 1
    (tmp_path / "late").symlink_to(dataset / "val")
    rows = sweep(run, *tries)
    assert [row["state"] for row in rows] == ["finished"] * 2
    assert all((tmp_path / "mirror" / Path(row["run"]).name / "metrics.jsonl").exists() for row in rows)


def test_old_results_do_not_pass_for_new_settings(run, dataset, tmp_path):
    words = ["--try", "optimizer.lr=1e30", "--out", tmp_path / "lost"]
    assert "every run has diverged" in run.command("sweep", *words, expect=1).stderr
    assert (
        "optimizer.clip_norm = 0"
        in run.command("sweep", *words, "--set", "optimizer.clip_norm=1", expect=2).stderr
    )

    rows = sweep(run, "--try", "run.seed=1")
    assert sweep(run, "--try", "run.seed=1", "--set", "log.every_steps=5") == rows
    for change in ("run.steps=30", f"data.val={dataset / 'train'}"):
        words = ["--try", "run.seed=2,1", "--set", change, "--out", tmp_path / "out"]
        assert "give --out another folder" in run.command("sweep", *words, expect=2).stderr
    assert len(list((tmp_path / "out").iterdir())) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "usage: launch sweep RUN --try"),
        ("--try optimizer.rl=1,2", '--try optimizer.rl: unknown key "optimizer.rl"; did you mean'),
        ("--try optimizer.lr", "a value is missing"),
        ("--try optimizer.lr=1,,2", "a value is missing"),
        ("--try optimizer.lr=0.1,fast", "--try optimizer.lr: "),
        ("--try optimizer.lr=0.1;0.2", "--try optimizer.lr: "),
        ("--try optimizer.lr=0.1..1", "add --draws"),
        ("--try optimizer.lr=1..0.1 --draws 2", "the lower number first"),
        ("--try optimizer.lr=log:0..1 --draws 2", "starts above 0"),
        ("--try data.batch=1.5..8 --draws 2", "whole numbers"),
        ("--try run.seed=1 --try run.seed=2", "it is there twice"),
        ("--try run.seed=1 --set run.seed=2", "both --set and --try"),
        ("--try run.dir=a,b", "under --out"),
        ("--try boxes.nms_iou=0.5,0.6", "the classify task has no"),
        ("--try run.seed=1..9999 --draws 1001", "at most 1000"),
        ("--try run.seed=1 2", '"2" belongs to no option'),
        ("--try run.seed=1,2 --halve=0", "at least 1"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(run, tmp_path, words, message):
    assert message in run.command("sweep", *words.split(), "--out", tmp_path / "out", expect=2).stderr
    assert list(tmp_path.iterdir()) == [run.file]
