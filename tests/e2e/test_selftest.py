"""`launch selftest` on a machine without a GPU."""

import json
import re

import pytest
from harness import launch, set_options

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_the_machine_passes_and_cuda_is_skipped_with_a_reason(tmp_path):
    small = set_options({"model.arch": "resnet_small", "data.size": 16})
    private = {"NCCL_ALGO": "Tree", "AWS_SECRET_ACCESS_KEY": "private"}
    output = launch("selftest", "--report", tmp_path / "report.json", *small, env=NO_GPU | private).stdout
    lines = dict(re.findall(r"^(\S.*?) {2,}(ok|FAILED|skipped) +\S", output, re.MULTILINE))
    assert lines.pop("io_uring") in ("ok", "skipped")
    assert lines == {
        "shared memory": "ok",
        "Gloo": "ok",
        "CPU operations": "ok",
        "CUDA operations": "skipped",
        "CUDA graphs": "skipped",
        "CUDA IPC": "skipped",
        "NCCL": "skipped",
        "a training step": "ok",
    }

    text = (tmp_path / "report.json").read_text()
    report = json.loads(text)
    assert {check["name"]: check["result"] for check in report["checks"][1:]} == lines
    assert "NCCL_ALGO=Tree" in report["environment"]
    assert "private" not in text
    assert (report["step"]["batch"], report["step"]["size"]) == (8, [16, 16])
    times = [kernel["seconds"] for kernel in report["step"]["kernels"]]
    assert times == sorted(times, reverse=True)
    assert "conv_backward_weights" in [kernel["operation"] for kernel in report["step"]["kernels"]]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--report", "/nowhere/report.json"], "/nowhere/report.json"),
        (["--set", "data.batch=2"], "add --report FILE"),
        (["--report", "report.json", "--set", "data.bach=2"], 'unknown key "data.bach"'),
    ],
)
def test_a_report_that_cannot_be_made_is_refused_at_once(tmp_path, words, complaint):
    done = launch("selftest", *words, cwd=tmp_path, env=NO_GPU, expect=2)
    assert complaint in done.stderr
    assert not done.stdout
