"""Files that earlier releases stored still open. Never rewrite those in tests/formats/: add new ones."""

import json
import shutil
from pathlib import Path

import pytest
from harness import FORMATS, assert_same_tensors, launch, make_class_folders, model_of, set_options
from safetensors.numpy import load_file
from tensorboard_readers import assert_readers_agree, read_lines

STORED_STEPS = 2

# Runs that were stopped at step 60 of 120, and the data that they were trained and validated on. TASK.json
# holds what the same release made of TASK/: `launch eval --json`, and the losses of its next steps.
HALFWAY = FORMATS / "halfway-1"
HALFWAY_DATA = {
    "classify": "pictures",
    "multilabel": "tags.csv",
    "detect": "boxes.json",
    "compress": "pictures",
    "segment": "videos",
    "contrast": "clouds",
}
TOLERANCE = 1e-4  # other processors round differently


@pytest.fixture(params=sorted(FORMATS.glob("run-*")), ids=lambda path: path.name)
def folder(request, tmp_path) -> Path:
    """A finished run, which was trained on the data that `images` makes."""
    return shutil.copytree(request.param, tmp_path / "run")


@pytest.fixture
def images(tmp_path) -> Path:
    return make_class_folders(tmp_path / "data", per_class=2)


def test_a_run_folder_is_read(folder, images, tmp_path):
    status = json.loads(launch("status", folder, "--json").stdout)
    assert (status["state"], status["step"]) == ("finished", STORED_STEPS)
    assert launch("tail", folder, "--json").stdout == (folder / "metrics.jsonl").read_text()
    assert json.loads(launch("eval", folder, "--data", images, "--json").stdout)["val/samples"] == 6

    launch("export", folder, tmp_path / "model.safetensors")
    stored = load_file(folder / "checkpoints/step-00000002.safetensors")
    assert_same_tensors(load_file(tmp_path / "model.safetensors"), model_of(stored))


def test_a_run_folder_goes_on_training(folder, images):
    before = (folder / "metrics.jsonl").read_text()
    launch(folder, "--set", "run.steps=4", "--set", f"data.train={images}")
    assert (folder / "metrics.jsonl").read_text().startswith(before)
    assert [step for step, _ in read_lines(folder)["train/loss"]] == [1, 2, 3, 4]
    assert_readers_agree(folder)


def test_the_first_format_of_the_records_still_opens(tmp_path):
    folder = shutil.copytree(FORMATS / "records-1", tmp_path / "run")
    status = json.loads(launch("status", folder, "--json").stdout)
    assert (status["state"], status["step"], len(status["stages"])) == ("finished", 20, 4)


def data_options(data: Path) -> list[str]:
    return set_options({"data.train": data, "data.val": data})


def assert_scores_alike(ours: dict, recorded: dict) -> None:
    """Ours may have more fields. Those of JPEG are left out, because they follow the version of libjpeg."""
    for name, value in recorded.items():
        if isinstance(value, dict):
            assert_scores_alike(ours[name], value)
        elif not name.startswith("val/jpeg_"):
            assert ours[name] == pytest.approx(value, rel=TOLERANCE, abs=1e-6), name


@pytest.mark.parametrize("task", HALFWAY_DATA)
def test_a_half_finished_run_scores_and_continues_as_in_its_release(task, tmp_path):
    folder = shutil.copytree(HALFWAY / task, tmp_path / "run")
    recorded = json.loads((HALFWAY / f"{task}.json").read_text())
    data = data_options(HALFWAY / "data" / HALFWAY_DATA[task])
    assert_scores_alike(json.loads(launch("eval", folder, "--json", *data).stdout), recorded["eval"])

    losses = {int(step): loss for step, loss in recorded["losses"].items()}
    done = launch(folder, "--stop-at", max(losses), "--set", "log.every_steps=1", *data)
    assert "data set has changed" not in done.stderr
    ours = dict(read_lines(folder)["train/loss"])
    assert {step: ours[step] for step in losses} == pytest.approx(losses, rel=TOLERANCE)


def test_a_run_whose_frames_the_release_took_in_another_order_is_told_so(tmp_path):
    """It was trained on the stored videos under these names, which it took as 010, 09, 8."""
    names = {"008.png": "8.png", "009.png": "09.png", "010.png": "010.png"}
    videos = shutil.copytree(HALFWAY / "data/videos", tmp_path / "videos")
    for frame in sorted(videos.glob("*/*/*.png")):
        frame.rename(frame.with_name(names[frame.name]))
    folder = shutil.copytree(HALFWAY / "segment-uneven", tmp_path / "run")

    assert "a/8 comes before a/09" in launch("eval", folder, *data_options(videos)).stderr
    messages = launch(folder, "--stop-at", 61, *data_options(videos)).stderr
    assert "a/8 comes before a/09" in messages and "--fresh" in messages and "reordered" in messages
    assert json.loads(launch("status", folder, "--json").stdout)["step"] == 61
