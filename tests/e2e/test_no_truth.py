"""Scores that nothing in the data can decide, and embeddings that tell nothing."""

import json
import re

import numpy as np
import pytest
from detection import make_detection_data
from harness import Run
from recipes import contrast, multilabel
from safetensors.numpy import load_file, save_file
from videos import IGNORED, make_videos, palette_image


def only_crowds(root) -> tuple[dict, list]:
    settings = make_detection_data(root)
    coco = json.loads((root / "val.json").read_text())
    for annotation in coco["annotations"]:
        annotation["iscrowd"] = 1
    (root / "val.json").write_text(json.dumps(coco))
    return settings | {"data.val": root / "val.json"}, ["map50", "map75", "offset_loss", "size_loss"]


def no_positive(root) -> tuple[dict, list]:
    settings = multilabel(root) | {"data.val_fraction": None, "data.val": root / "val.csv"}
    (root / "val.csv").write_text("path,red,odd\nimages/blue/000.jpg,0,0\nimages/blue/001.jpg,0,0\n")
    return settings, ["map_class", "map_sample", "loss"]


def all_ignored(root) -> tuple[dict, list]:
    settings = make_videos(root)
    for path in root.glob("valid/Annotations/*/*.png"):
        size = {"long": (42, 60), "short": (70, 45), "sparse": (100, 140)}[path.parent.name]
        palette_image(np.full(size, IGNORED)).save(path)
    return settings, ["j", "f", "mae", "loss"]


def one_cloud(root) -> tuple[dict, list]:
    settings = contrast(root) | {"data.val": root / "val/tall/1.npy", "checkpoint.best": None}
    return settings, ["retrieval_top1", "retrieval_top5", "loss"]


@pytest.mark.parametrize("make", [only_crowds, no_positive, all_ignored, one_cloud])
def test_a_score_with_no_truth_is_null_everywhere(tmp_path, make):
    settings, scores = make(tmp_path)
    run = Run(tmp_path, "run", settings | {"run.steps": 1})
    shown = [run.train().stdout, run.command("tail").stdout, run.command("eval").stdout]
    stored = [run.metrics()[-1], run.ask("eval")]
    for tag in (f"val/{score}" for score in scores):
        assert [re.search(rf"{tag} +(\S+)", text)[1] for text in shown] == ["null"] * 3
        assert [row[tag] for row in stored] == [None] * 2
    assert not run.checkpoint("best").exists()


def test_constant_embeddings_score_nothing_and_are_named(tmp_path):
    settings = contrast(tmp_path) | {"run.steps": 1}
    run = Run(tmp_path, "run", settings)
    assert "same embedding" not in run.train().stderr
    run.command("export", tmp_path / "dead.safetensors")
    weights = load_file(tmp_path / "dead.safetensors")
    save_file(
        {name: value if value.ndim < 2 else 0 * value for name, value in weights.items()},
        tmp_path / "dead.safetensors",
    )
    for name in ("flat/3.npy", "tall/0.npy", "tall/1.npy", "tall/2.npy", "flat/empty.ply"):
        (tmp_path / "val" / name).unlink()

    dead = Run(
        tmp_path,
        "dead",
        settings | {"model.weights": tmp_path / "dead.safetensors", "optimizer.lr": 1e-30},
    )
    assert "all 5 clouds have the same embedding" in dead.train().stderr
    assert [
        dead.metrics()[-1][f"val/{score}"] for score in ("retrieval_top1", "retrieval_top5", "knn_top1")
    ] == [0] * 3
    assert "same embedding" in dead.command("predict", tmp_path / "val", "--out", tmp_path / "out").stderr
