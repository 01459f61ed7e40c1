"""`launch selftest` on a machine without a GPU."""

import re

from harness import launch


def test_the_machine_passes_and_cuda_is_skipped_with_a_reason():
    output = launch("selftest", env={"CUDA_VISIBLE_DEVICES": ""}).stdout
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
    }
