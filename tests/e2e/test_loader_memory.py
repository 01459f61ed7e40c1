"""The loader's memory on large data, which bench/scale.py generates. The times are left to that."""

import os

import pytest
import scale
from loader_driver import DRIVER

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("MILLRACE_SANITIZE")), reason="sanitizers keep freed memory"
)


@pytest.mark.parametrize("files", [20_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_the_index_is_small_and_memory_is_flat_over_epochs(tmp_path, files):
    meter = scale.Meter(DRIVER, tmp_path, rounds=1)
    usage = meter.median(scale.class_folders(tmp_path, files))
    assert usage["samples"] == files
    assert usage["index_bytes"] < 100 * files
    first, _, last = scale.private_bytes_by_epoch(meter, files)
    assert last - first < 1_000_000


@pytest.mark.long
def test_a_file_of_cocos_size_takes_less_memory_than_its_size(tmp_path):
    path = scale.coco_file(tmp_path, scale.COCO_IMAGES)
    usage = scale.Meter(DRIVER, tmp_path, rounds=1).median(path, run_task="multilabel")
    assert usage["samples"] == scale.COCO_IMAGES
    assert usage["peak_bytes"] < 450e6 < path.stat().st_size
