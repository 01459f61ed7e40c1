"""Whole runs under MILLRACE_PLAIN, which leaves out every fast method and fusion, against runs without it."""

import json

import pytest
from harness import assert_close_curves, assert_same_tensors
from recipes import RECIPES

PLAIN = {"MILLRACE_PLAIN": "1"}
NOTICE = "MILLRACE_PLAIN is set"
SHORT = {"run.steps": 3, "run.ranks": 1, "checkpoint.best": None}

# Adam takes a whole step along a gradient that is only rounding error, and so would part the runs.
STEADY = {"optimizer.kind": "sgd", "optimizer.lr": 0.001}


@pytest.mark.parametrize("task", RECIPES)
def test_a_plain_run_agrees_with_a_fast_one(new_run, tmp_path, task):
    settings = {"data.val": None} | RECIPES[task](tmp_path / "data") | SHORT | STEADY
    fast, plain = new_run("fast", settings), new_run("plain", settings)
    fast_done, plain_done = fast.train(), plain.train(env=PLAIN)
    assert NOTICE not in fast_done.stdout + fast_done.stderr
    assert NOTICE in plain_done.stdout + plain_done.stderr
    assert_close_curves(plain, fast, "train/loss", "val/loss")


def test_it_gives_the_same_bits_on_any_number_of_threads_and_across_a_resume(new_run, splits):
    whole = new_run("whole", splits | SHORT)
    parts = new_run("parts", splits | SHORT | {"run.threads": 2})
    whole.train(env=PLAIN)
    parts.train("--stop-at", 1, env=PLAIN)
    parts.train(env=PLAIN)
    assert_same_tensors(parts.tensors(), whole.tensors())


def test_a_plain_stretch_on_the_emulation_leaves_the_choices_alone(new_run, splits, emulation):
    on_cpu = new_run("cpu", splits | SHORT)
    run = new_run("emulated", splits | SHORT | {"run.device": "cuda"})

    def choices():
        return json.loads((run.folder / "choices.json").read_text())["choices"]

    on_cpu.train()
    run.train("--stop-at", 1, env=emulation)
    kept = choices()
    assert any(value.startswith("cudnn") for value in kept.values())
    run.train("--stop-at", 2, env=emulation | PLAIN)
    assert choices() == kept
    run.train(env=emulation)
    assert kept.items() <= choices().items()
    assert_close_curves(run, on_cpu, "train/loss")
