"""The segment task from end to end: learning, scores, predictions, ranks and kills."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import Run, launch, read_metrics, set_options
from PIL import Image
from tensorboard_readers import read_python
from videos import frame_scores, make_video, make_videos


@pytest.fixture(scope="module")
def trained(tmp_path_factory) -> Run:
    root = tmp_path_factory.mktemp("segment")
    run = Run(root, "run", make_videos(root) | {"run.steps": 90, "validate.every_epochs": 0})
    run.train()
    return run


def test_scores_are_those_of_the_predicted_masks(trained, tmp_path):
    data = trained.settings["data.val"]
    trained.command("predict", data, "--out", tmp_path)
    frames = sorted(path.relative_to(data / "JPEGImages") for path in data.glob("JPEGImages/*/*"))
    assert sorted(path.relative_to(tmp_path) for path in tmp_path.glob("*/*")) == frames

    ours, trivial = {}, {}
    for video in (data / "Annotations").iterdir():
        pairs = [
            (Image.open(tmp_path / video.name / path.name), np.asarray(Image.open(path)))
            for path in video.iterdir()
        ]
        assert {mask.mode for mask, _ in pairs} == {"P"}
        ours[video.name] = np.mean([frame_scores(np.asarray(mask), labels) for mask, labels in pairs], 0)
        trivial[video.name] = np.mean([frame_scores(np.ones_like(labels), labels) for _, labels in pairs], 0)

    scores = trained.ask("eval")
    for column, name in enumerate("jf"):
        assert scores["by_class"][name] == pytest.approx(
            {video: both[column] for video, both in ours.items()}
        )
        assert scores[f"val/{name}"] == pytest.approx(np.mean(list(ours.values()), 0)[column])
        assert scores["trivial"][f"val/{name}"] == pytest.approx(np.mean(list(trivial.values()), 0)[column])
    assert scores["val/samples"] == 3
    assert scores["by_class"]["j"]["long"] > 0.6
    assert 0 < scores["val/f"] < 1


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_video_stays_on_one_rank(trained, ranks):
    assert trained.ask("eval", "--set", f"run.ranks={ranks}", "--set", "data.batch=4") == trained.ask("eval")


def test_pictures_show_clips_and_frames_beside_their_masks(trained):
    logged = read_python(trained.folder, "images")
    pictures = {tag: np.asarray(Image.open(io.BytesIO(points[-1][1]))) for tag, points in logged.items()}
    assert pictures["train/samples"].shape == (2 * 34 - 2, 4 * 66 - 2, 3)
    frame, truth, prediction = np.split(pictures["val/frame_truth_prediction"][:136].astype(int), 3, 1)
    marked = [(panel != frame).any(2) & (panel[..., 0] > panel[..., 1] + 40) for panel in (truth, prediction)]
    assert (marked[0] & marked[1]).sum() > 0.5 * (marked[0] | marked[1]).sum() > 0


def test_a_folder_of_frames_and_a_single_image(trained, tmp_path):
    video = trained.settings["data.val"] / "JPEGImages" / "long"
    trained.command("predict", video, video / "00003.png", "--out", tmp_path)
    assert len(list((tmp_path / "long").iterdir())) == 12
    assert Image.open(tmp_path / "00003.png").size == (60, 42)


@pytest.mark.parametrize("spelling", ["video/sub/..", "video/", "video/.", "video/sub/../", "link/.."])
def test_masks_stay_within_out_however_their_video_is_named(trained, tmp_path, spelling):
    video = shutil.copytree(trained.settings["data.val"] / "JPEGImages" / "short", tmp_path / "video")
    (video / "sub").mkdir()
    (tmp_path / "link").symlink_to(video / "sub")
    trained.command("predict", spelling, "--out", "results/out", cwd=tmp_path)
    written = {path.relative_to(tmp_path / "results") for path in tmp_path.glob("results/**/*.png")}
    assert written == {Path("out/video", frame.name) for frame in video.glob("*.png")}


def test_masks_replace_neither_frames_nor_each_other(trained, tmp_path):
    for folder in ("a", "b"):
        shutil.copytree(trained.settings["data.val"] / "JPEGImages" / "short", tmp_path / folder / "frames")
    inputs = tmp_path / "a" / "frames", tmp_path / "b" / "frames"
    assert "overwrite" in trained.command("predict", *inputs, "--out", tmp_path / "out", expect=2).stderr
    in_place = trained.command("predict", inputs[0], "--out", tmp_path / "a", expect=2)
    assert "replace the frame" in in_place.stderr
    assert Image.open(inputs[0] / "00000.png").mode == "RGB"


def test_a_damaged_frame_costs_only_its_clip(trained, tmp_path):
    make_video(tmp_path, "video", range(10))
    (tmp_path / "JPEGImages/video/00004.png").write_bytes(b"")
    done = trained.command("predict", tmp_path, "--out", tmp_path / "out")
    assert "00004.png" in done.stdout + done.stderr
    assert sorted(int(path.stem) for path in tmp_path.glob("out/video/*")) == [0, 1, 2, 6, 7, 8, 9]


def test_kills_change_nothing_on_two_ranks(new_subject, tmp_path):
    settings = {"run.ranks": 2, "model.sync_bn": True, "loss.hardest": 0.25, "augment.channel_gain": 0.2}
    subject = new_subject(settings=make_videos(tmp_path) | settings)
    subject.start()
    for stage in ("loader", "trainer.1"):
        subject.kill(stage)
        subject.advance(3)
    subject.assert_unharmed()


@pytest.mark.heavy
def test_init_writes_data_that_is_learned(tmp_path):
    launch("init", "segment", tmp_path)
    assert "0 cannot be used" in launch("check", tmp_path / "run.toml").stdout
    launch(tmp_path / "run.toml", *set_options({"run.device": "cpu", "run.threads": 1, "run.steps": 50}))
    assert read_metrics(tmp_path / "runs/run")[-1]["val/j"] > 0.7


def test_init_holds_nothing_out_of_a_single_video(tmp_path):
    make_video(tmp_path / "data", "480p/only", range(4))
    done = launch("init", "segment", tmp_path / "run", "--data", tmp_path / "data")
    assert "validation: none" in done.stdout
    assert "4 training and 0 validation" in launch("check", tmp_path / "run/run.toml").stdout
