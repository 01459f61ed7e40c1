"""Whole runs on the host emulation with the fast methods forced, as its timings would seldom pick them."""

import json

import pytest
from harness import assert_close_curves, assert_same_tensors
from recipes import RECIPES

STEPS = 3

# The task, its further settings, and the methods that must all come to be used.
CASES = {
    "stem_4": ("classify", {}, "stem_4,split_batch"),
    "stem_8": ("classify", {}, "stem_8"),
    "space_to_depth": ("compress", {}, "space_to_depth"),
    "clips": (
        "segment",
        {
            "model.sync_bn": False,
            "model.frozen_bn": True,
            "optimizer.kind": "sgd",
            "data.batch": 2,
            "data.val": None,
        },
        "depthwise_slide,radix_select,tables",
    ),
    "clouds": ("contrast", {"data.accumulate": 1}, "pairs,inverse_index,slices"),
}


@pytest.mark.parametrize("case", CASES)
def test_they_follow_the_cpu_and_resume_exactly(new_run, emulation, tmp_path, case):
    task, more, methods = CASES[case]
    settings = (
        RECIPES[task](tmp_path / "data")
        | more
        | {"run.steps": STEPS, "run.ranks": 1, "checkpoint.best": None}
    )
    env = emulation | {"MILLRACE_CUDA_METHODS": methods}
    on_cpu = new_run("cpu", settings)
    whole, parts = (new_run(name, settings | {"run.device": "cuda"}) for name in ("whole", "parts"))
    on_cpu.train()
    done = whole.train(env=env)
    assert " is off" not in done.stdout + done.stderr
    choices = json.loads((whole.folder / "choices.json").read_text())["choices"]
    assert {value.partition(".")[0] for key, value in choices.items() if key.startswith("cudnn")} == set(
        methods.split(",")
    )
    assert_close_curves(whole, on_cpu, "train/loss")

    parts.train("--stop-at", 1, env=env)
    parts.train(env=env)
    assert_same_tensors(parts.tensors(), whole.tensors())
