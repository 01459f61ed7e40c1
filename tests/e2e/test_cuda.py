"""Whole runs with the CUDA backend, on the host emulation of tests/emulation/. No GPU takes part."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import ENDLESS, Run, assert_close_curves, assert_same_tensors, model_of
from safetensors.numpy import save_file
from videos import make_videos

STEPS = 8
ON_CUDA = {"run.device": "cuda", "run.ranks": 1, "run.steps": STEPS}


@pytest.fixture(scope="session")
def plain(tmp_path_factory, splits, emulation):
    """A finished run with every default: CUDA IPC and graphs. It also leaves the self-test done."""
    run = Run(tmp_path_factory.mktemp("plain"), "plain", splits | ON_CUDA)
    run.output = printed(run.train(env=emulation))
    return run


def printed(done) -> str:
    return done.stdout + done.stderr


def broken(environment: dict, fault: str) -> dict:
    return environment | {"MILLRACE_EMULATION_FAULT": fault}


def assert_agree(ours: Run, theirs: Run) -> None:
    """To within the rounding of fp32."""
    assert_close_curves(ours, theirs, "train/loss", "val/loss", rtol=1e-4)
    expected = model_of(theirs.tensors())
    for name, tensor in model_of(ours.tensors()).items():
        assert np.linalg.norm(tensor - expected[name]) <= 1e-4 * np.linalg.norm(expected[name]), name


def test_a_run_matches_the_cpu(new_run, plain):
    assert "CUDA emulation" in plain.output
    assert "failed" not in plain.output
    on_cpu = new_run("cpu", {"run.steps": STEPS})
    on_cpu.train()
    assert_agree(plain, on_cpu)


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 2e-3), ("fp16", 2e-3), ("bf16", 2e-2)])
def test_each_precision_follows_fp32(new_run, plain, emulation, precision, tolerance):
    """For three steps, after which so small a network magnifies any difference."""
    run = new_run("run", ON_CUDA | {"run.precision": precision})
    assert f", {precision}, " in printed(run.train("--stop-at", 3, env=emulation))
    ours, exact = run.series("train/loss"), plain.series("train/loss")[:3]
    assert ours != exact
    np.testing.assert_allclose(ours, exact, rtol=tolerance)


def test_tf32_is_fp32_on_the_cpu(new_run, trained):
    run = new_run("run", {"run.precision": "tf32"})
    assert ", fp32, " in printed(run.train())
    assert_same_tensors(run.tensors(), trained.tensors())


@pytest.mark.parametrize("setting", [{"data.transport": "shm"}, {"run.cuda_graphs": False}], ids=str)
def test_transport_and_graphs_change_no_bit(new_run, plain, emulation, setting):
    run = new_run("other", ON_CUDA | setting)
    run.train(env=emulation)
    assert_same_tensors(run.tensors(), plain.tensors())


@pytest.mark.parametrize("transport", ["auto", "shm"])
def test_only_cuda_ipc_puts_the_loader_on_the_device(new_run, emulation, transport):
    run = new_run("run", ON_CUDA | ENDLESS | {"data.transport": transport})
    run.start(env=emulation)
    run.wait_for_step(2)
    maps = Path(f"/proc/{run.stage('loader')['pid']}/maps").read_text()
    assert ("memfd:device" in maps) == (transport == "auto")


@pytest.mark.parametrize(
    ("fault", "notice"),
    [("export", "as CUDA IPC failed"), ("import", "uploads its batches itself")],
)
def test_a_refused_transport_falls_back(new_run, plain, emulation, fault, notice):
    run = new_run("run", ON_CUDA)
    assert notice in printed(run.train(env=broken(emulation, fault)))
    assert_same_tensors(run.tensors(), plain.tensors())


def test_memory_that_cannot_be_pinned_changes_nothing(new_run, plain, emulation):
    run = new_run("run", ON_CUDA | {"data.transport": "shm"})
    assert "note:" not in printed(run.train(env=broken(emulation, "pin")))
    assert_same_tensors(run.tensors(), plain.tensors())


def test_the_first_run_turns_off_graphs_that_fail(new_run, plain, emulation, tmp_path):
    run = new_run("run", ON_CUDA)
    done = run.train(env=broken(emulation, "graph") | {"XDG_CACHE_HOME": tmp_path / "cache"})
    assert "CUDA graphs failed" in printed(done)
    assert_same_tensors(run.tensors(), plain.tensors())


def test_graphs_that_fail_after_the_self_test_are_turned_off_too(new_run, plain, emulation):
    run = new_run("run", ON_CUDA)
    assert "CUDA graphs failed and are off" in printed(run.train(env=broken(emulation, "graph")))
    assert_same_tensors(run.tensors(), plain.tensors())


def test_a_run_without_its_stream_waits_goes_wrong(new_run, plain, emulation):
    run = new_run("run", ON_CUDA | {"data.transport": "shm", "run.max_restarts": 0})
    done = run.train(env=broken(emulation, "wait"), expect=None)
    assert done.returncode == 1 or run.series("train/loss") != plain.series("train/loss")


@pytest.mark.parametrize("precision", ["bf16", "fp16", "tf32"])
def test_resume_is_bit_exact(new_run, emulation, precision):
    settings = ON_CUDA | {"run.precision": precision, "schedule.kind": "constant", "schedule.warmup_steps": 2}
    whole = new_run("whole", settings)
    whole.train(env=emulation)
    halves = new_run("halves", settings | {"run.steps": 3})
    halves.train(env=emulation)
    halves.edit({"run.steps": STEPS})
    halves.train(env=emulation)
    assert_same_tensors(halves.tensors(), whole.tensors())
    assert halves.series("train/loss") == whole.series("train/loss")
    assert "cudnn" in "".join(whole.metadata().values())  # the engines that were chosen


def test_fp16_skips_an_overflow_and_keeps_the_scale(new_run, emulation, plain, tmp_path):
    # The stem's weight gradient grows as its weights shrink, and the first loss scale takes it beyond fp16.
    weights = model_of(plain.tensors())
    weights["conv1.weight"] /= 100
    save_file(weights, tmp_path / "faint.safetensors")
    settings = ON_CUDA | {"run.precision": "fp16", "model.weights": tmp_path / "faint.safetensors"}
    run = new_run("run", settings | {"run.steps": 1})
    run.train(env=emulation)
    first = run.tensors()
    assert first["state.updates"] == 0
    assert first["state.loss_scale"] == 2**15
    assert_same_tensors(model_of(first), weights)

    run.edit({"run.steps": 12})
    run.train(env=emulation)
    last = run.tensors()
    skipped = 12 - last["state.updates"]
    assert 1 <= skipped < 12
    assert last["state.loss_scale"] == 2.0 ** (16 - skipped)
    assert all(np.isfinite(tensor).all() for tensor in last.values())


@pytest.mark.heavy
def test_out_of_memory_names_an_accumulation_that_fits(new_run, emulation, plain):
    small = emulation | {"MILLRACE_EMULATION_MIB": 96}
    run = new_run("run", ON_CUDA | {"run.steps": 1, "data.size": 128, "data.batch": 48, "data.val": None})
    output = printed(run.train(env=small, expect=2))
    assert re.search(r"the plan needs .* is free", output)
    run.edit({"data.accumulate": int(re.search(r"data.accumulate = (\d+) would fit", output)[1])})
    run.train(env=small)


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"MILLRACE_EMULATION_DEVICES": 0}, "the NVIDIA driver shows no GPU"),
        ({"MILLRACE_EMULATION_DRIVER": 0}, "no NVIDIA driver is installed"),
        ({"MILLRACE_EMULATION_DRIVER": 11080}, "supports CUDA 11.8"),
        ({"MILLRACE_EMULATION_ARCHITECTURE": 70}, "compute capability 7.0"),
        ({"MILLRACE_CUDA_DIR": "/dev/null"}, "this build has no CUDA support"),
    ],
)
def test_cuda_without_a_gpu_says_why(new_run, emulation, variables, reason):
    done = new_run("run", ON_CUDA).train(env=emulation | variables, expect=2)
    assert re.search(f"no GPU can be used: .*{reason}", printed(done))


def test_auto_takes_a_gpu_or_says_why_not(new_run, emulation):
    settings = ON_CUDA | {"run.device": "auto", "run.steps": 1}
    assert "CUDA emulation" in printed(new_run("with", settings).train(env=emulation))
    output = printed(new_run("without", settings).train(env=emulation | {"MILLRACE_EMULATION_DEVICES": 0}))
    assert "CUDA emulation" not in output
    assert output.count("shows no GPU") == 1


def test_two_ranks_match_the_cpu_and_survive_a_kill(new_run, emulation):
    """With seed 0, a ReLU input lies within rounding of zero, and the backends can part there."""
    two = {"run.ranks": 2, "model.sync_bn": True, "data.accumulate": 2, "run.seed": 1}
    on_cpu = new_run("cpu", two | {"run.steps": STEPS})
    on_cpu.train()
    short = new_run("short", ON_CUDA | two)
    short.train(env=emulation)
    assert_agree(short, on_cpu)

    steady = ON_CUDA | two | ENDLESS | {"schedule.warmup_steps": 2, "data.val": None}
    killed = new_run("killed", steady)
    job = killed.start(env=emulation)
    step = killed.wait_for_step(3)["step"]
    os.kill(killed.stage("trainer.1")["pid"], signal.SIGKILL)
    job.until(lambda: killed.stage("trainer.1")["restarts"] == 1, "the restart")
    killed.wait_for_step(step + 3)
    killed.command("stop")
    job.wait(None)
    assert "trainer.1" in job.output()

    unbroken = new_run("unbroken", steady)
    unbroken.train("--stop-at", killed.status()["step"], env=emulation)
    assert_same_tensors(killed.tensors(), unbroken.tensors())


def test_segment_matches_the_cpu(new_run, emulation, tmp_path):
    settings = make_videos(tmp_path) | {
        "run.steps": 2,
        "loss.hardest": 0.5,
        "optimizer.kind": "sgd",
        "model.frozen_bn": True,
    }
    on_cpu, on_cuda = new_run("cpu", settings), new_run("cuda", ON_CUDA | settings)
    on_cpu.train()
    on_cuda.train(env=emulation)
    assert_agree(on_cuda, on_cpu)
