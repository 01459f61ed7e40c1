"""What a first run may meet, on the host emulation: odd cards, wrong kernels, an empty cache."""

import json
import re

import pytest
from harness import BUILD, EMULATION, assert_close_curves, assert_same_tensors, launch, set_options

ON_CUDA = {"run.device": "cuda", "run.ranks": 1, "run.steps": 3}
SMALL_STEP = {
    "model.arch": "resnet_small",
    "model.width": 8,
    "model.blocks": 1,
    "data.size": 16,
    "data.batch": 4,
}


@pytest.fixture
def machine(emulation, tmp_path):
    """The environment of a machine on which nothing has run: machine(fault="engine")."""

    def describe(**variables):
        own = {f"MILLRACE_EMULATION_{name.upper()}": value for name, value in variables.items()}
        return emulation | {"XDG_CACHE_HOME": tmp_path / "cache"} | own

    return describe


def train(run, env, **options) -> str:
    done = run.train(env=env, **options)
    return done.stdout + done.stderr


def memo(tmp_path) -> dict:
    entries = (str(link.readlink()) for link in tmp_path.glob("cache/millrace/gpu-*/*"))
    return dict(entry.split(" = ", 1) for entry in entries)


def choices(run) -> dict:
    return json.loads((run.folder / "choices.json").read_text())["choices"]


def test_a_run_tests_only_what_it_uses_and_keeps_each_verdict(new_run, machine, tmp_path):
    train(new_run("run", ON_CUDA), machine())
    tested = {key.partition(" on ")[0] for key in memo(tmp_path) if re.fullmatch(r"\w+ in \w+ on \w+", key)}
    assert {"conv in fp32", "softmax_loss in fp32", "expression in fp32"} <= tested
    assert not [name for name in tested if re.search("sparse|resize|mask_loss|bf16|fp16", name)]


def test_two_runs_with_one_seed_agree_though_the_timings_differ(new_run, machine, tmp_path):
    """In TF32 the emulated engines round differently."""
    first, second, elsewhere = (new_run(name, ON_CUDA | {"run.precision": "tf32"}) for name in "abc")
    train(first, machine())
    train(second, machine(fastest=5))
    assert_same_tensors(second.tensors(), first.tensors())

    train(elsewhere, machine(fastest=5) | {"XDG_CACHE_HOME": tmp_path / "other"})
    assert elsewhere.series("train/loss") != first.series("train/loss")


@pytest.mark.parametrize(
    "fault", ["engine", "engines", "crash", pytest.param("hang", marks=pytest.mark.long)]
)
def test_a_run_goes_on_without_a_fast_path_that_fails(new_run, machine, fault):
    run, on_cpu = new_run("run", ON_CUDA | {"run.precision": "tf32"}), new_run("cpu", {"run.steps": 3})
    output = train(run, machine(fault=fault), seconds=280)  # each method that has the engine hangs a minute
    assert "cudnn.e6 is off" in output
    assert not [choice for choice in choices(run).values() if ".e6." in choice]
    on_cpu.train()
    assert_close_curves(run, on_cpu, "train/loss")


def test_each_rank_tests_its_own_card(new_run, machine):
    train(new_run("one", ON_CUDA), machine(fault="card"))
    output = train(new_run("two", ON_CUDA | {"run.ranks": 2}), machine(fault="card"), expect=2)
    assert re.search(r"GPU 1, .* failed its self-test", output)


def test_a_turing_card_trains_in_fp16_and_refuses_bf16(new_run, machine):
    turing = machine(architecture=75)
    assert ", fp16, " in train(new_run("auto", ON_CUDA | {"run.precision": "auto"}), turing)
    assert ", fp32, " in train(new_run("tf32", ON_CUDA | {"run.precision": "tf32"}), turing)
    output = train(new_run("bf16", ON_CUDA | {"run.precision": "bf16"}), turing, expect=2)
    assert 'has no bf16; set run.precision to "fp16"' in output


def test_a_run_goes_on_where_its_precision_is_lacking(new_run, machine):
    run = new_run("run", ON_CUDA | {"run.precision": "auto", "run.steps": 4})
    run.train("--stop-at", 2, env=machine())
    assert "the run began in bf16" in train(run, machine(architecture=75))
    assert [step for step, _ in run.series("train/loss")] == [1, 2, 3, 4]


def test_a_card_that_is_too_old_is_passed_over(new_run, machine):
    output = train(new_run("run", ON_CUDA | {"run.ranks": "auto"}), machine(architecture="61,90"))
    assert "1 rank" in output
    assert "failed" not in output


def test_a_cudnn_for_a_newer_driver_is_named(new_run, machine):
    output = train(new_run("run", ON_CUDA), machine(cudnn_for=99000), expect=2)
    assert re.search("the cuDNN that was found is for CUDA 99.*LD_LIBRARY_PATH", output)


def test_the_build_for_cuda_12_serves_where_the_main_one_cannot(new_run, machine, tmp_path):
    plugins = tmp_path / "plugins"
    plugins.mkdir()
    for real in (BUILD / "libexec/millrace").glob("*.so"):
        (plugins / real.name).symlink_to(real)
    (plugins / "cuda12").symlink_to(EMULATION)
    hidden = {"MILLRACE_CUDA_DIR": plugins, "CUDA_VISIBLE_DEVICES": ""}
    output = train(new_run("run", ON_CUDA), machine() | hidden)
    assert "CUDA emulation" in output
    assert "IPC" not in output

    output = train(new_run("none", ON_CUDA), machine(driver=11080) | hidden, expect=2)
    assert "With the build for CUDA 12: the NVIDIA driver supports CUDA 11.8" in output


@pytest.mark.heavy
def test_the_selftest_reports_every_card_and_spares_a_run_its_checks(new_run, machine, tmp_path):
    file = tmp_path / "report.json"
    output = launch(
        "selftest", "--report", file, *set_options(SMALL_STEP), env=machine(architecture="90,75")
    ).stdout
    assert "0 failed, 0 skipped" in output

    report = json.loads(file.read_text())
    assert report["complete"]
    assert report["versions"]["nccl"] > 20000
    assert [re.search(r"sm_\d+", gpu["identity"])[0] for gpu in report["gpus"]] == ["sm_90", "sm_75"]
    checks = {(check.get("gpu"), check["name"]): check for check in report["checks"]}
    fast = (
        "conv by space_to_depth",
        "sparse_conv by pairs",
        "attention by cudnn_fused",
        "matmul by cublaslt",
    )
    for name in ("conv", "layer_norm", "matmul by tf32 (tf32)", *fast):
        assert checks[0, name]["calls"] > 0
        assert 0 < checks[0, name]["error"] <= 1
    assert checks[1, "sparse_conv by pairs"]["detail"].endswith("in fp16")
    kernels = {(kernel["operation"], kernel["method"]): kernel for kernel in report["step"]["kernels"]}
    assert kernels["conv", "cudnn.e6"]["calls"] == 9
    assert kernels["optimize", "plain"]["seconds"] > 0

    verdicts = {key for key in memo(tmp_path) if "cudnn" not in key}
    train(new_run("run", ON_CUDA), machine(architecture="90,75"))
    assert {key for key in memo(tmp_path) if "cudnn" not in key} == verdicts


@pytest.mark.long
def test_a_fast_method_that_fails_the_selftest_is_off_for_runs(machine, tmp_path):
    output = launch("selftest", env=machine(fault="mma", devices=1), expect=1).stdout
    assert re.findall(r"^ +(\S.*?) +FAILED", output, re.MULTILINE) == [
        "attention by tiles",
        "attention_backward by tiles",
        "sparse_conv by pairs",
        "sparse_conv_weights by pairs",
        "conv by pointwise",
        "conv_backward_data by pointwise",
        "conv_backward_weights by pointwise",
    ]
    assert memo(tmp_path)["sparse_conv by pairs is off"] == "it failed `launch selftest`"
