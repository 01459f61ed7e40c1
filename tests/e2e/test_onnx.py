"""`launch export RUN FILE.onnx`, against ONNX's checker, ONNX Runtime and `launch predict`."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from detection import TINY_PYRAMID, make_detection_data
from harness import (
    BUILD,
    CLASSES,
    DEADLINE,
    FORMATS,
    LAUNCH,
    ROOT,
    Run,
    environment,
    launch,
    make_class_folders,
    set_options,
)
from loader_driver import exif_of, photo
from masks import make_masks
from PIL import Image

CLASSIFYING, DETECTING, SEGMENTING = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL
)
TOLERANCE = 1e-3
HALFWAY = FORMATS / "halfway-1"
# So that an image of the input's size reaches the network as it is.
UNCROPPED = ("--set", "data.crop_fraction=1")
# Upright sizes and EXIF orientations: long sides to round, odd margins, and JPEGs to decode at 1/2 to 1/8.
PHOTOS = [((41, 29), 1), ((30, 47), 1), ((13, 11), 3), ((113, 85), 6), ((171, 251), 8), ((517, 403), 1)]


def open_model(file: Path) -> onnxruntime.InferenceSession:
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options)


def export(folder: Path, into: Path, *words) -> onnxruntime.InferenceSession:
    launch("export", folder, into / "model.onnx", *words)
    return open_model(into / "model.onnx")


def notes(model: onnxruntime.InferenceSession) -> dict:
    return model.get_modelmeta().custom_metadata_map


def infer(model: onnxruntime.InferenceSession, pixels: np.ndarray) -> list[np.ndarray]:
    """Of bytes [N, H, W, 3]."""
    return model.run(None, {"image": np.float32(pixels).transpose(0, 3, 1, 2) / 255})


def at_batch_sizes(model: onnxruntime.InferenceSession, pixels: np.ndarray) -> list[list[np.ndarray]]:
    """The outputs for three images as one batch, and again one by one."""
    alone = [infer(model, image[None]) for image in pixels]
    return [infer(model, pixels), [np.concatenate(parts) for parts in zip(*alone, strict=True)]]


def fit_images(model: onnxruntime.InferenceSession, sources: list[Path], folder: Path) -> np.ndarray:
    """Stores them without loss at the input's size, as 0.png and so on."""
    folder.mkdir()
    images = [Image.open(path).resize(json.loads(notes(model)["size"])[::-1]) for path in sources]
    for number, image in enumerate(images):
        image.save(folder / f"{number}.png")
    return np.array(images)


def make_photos(folder: Path) -> list[Path]:
    folder.mkdir()
    for number, (size, orientation) in enumerate(PHOTOS):
        stored = size[::-1] if orientation > 4 else size
        photo(*stored, seed=number).save(folder / f"{number}.jpg", exif=exif_of(orientation))
    return sorted(folder.iterdir())


def run_example(code: str, image: Path, monkeypatch) -> dict:
    """As a script beside model.onnx. Returns its variables."""
    monkeypatch.chdir(image.parents[1])
    monkeypatch.setattr(sys, "argv", ["example.py", str(image)])
    variables: dict = {}
    exec(code, variables)
    return variables


# ---- Classifiers ----


def predict_table(folder: Path, images: Path, *words) -> list[dict]:
    launch("predict", folder, images, "--out", images.parent / "out", *words)
    with (images.parent / "out/predictions.csv").open(newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: row["path"])


def assert_classified_alike(logits: np.ndarray, classes: list[str], row: dict) -> None:
    """Logarithms, so that a class that is all but ruled out is compared too."""
    ours = dict(zip(classes, logits - np.logaddexp.reduce(logits), strict=True))
    for place in ("", "_2", "_3"):
        theirs = np.log(float(row[f"score{place}"]))
        assert ours[row[f"class{place}"]] == pytest.approx(theirs, abs=TOLERANCE)


def assert_classifies_as_predict(run: Run, dataset: Path, tmp_path: Path) -> None:
    model = export(run.folder, tmp_path, *UNCROPPED)
    pixels = fit_images(model, sorted(dataset.glob("val/*/000.jpg")), tmp_path / "images")
    rows = predict_table(run.folder, tmp_path / "images", *UNCROPPED)
    assert len({row["score"] for row in rows}) == 3, "the network ignores its input"
    for (logits,) in at_batch_sizes(model, pixels):
        for ours, row in zip(logits, rows, strict=True):
            assert_classified_alike(ours, json.loads(notes(model)["classes"]), row)


def test_a_classifier_gives_what_predict_does(trained, dataset, tmp_path):
    assert_classifies_as_predict(trained, dataset, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("arch", "steps"),
    [
        # A batch norm's stored statistics take some steps to settle.
        *[(arch, 60) for arch in ("resnet18", "resnext50_32x4d", "efficientnet_b0")],
        *[(arch, 60) for arch in ("resnet50", "wide_resnet50_2", "mobilenet_v2", "mobilenet_v3_large")],
        *[(arch, 3) for arch in ("convnext_tiny", "vit_tiny", "dinov2_small")],
    ],
)
def test_other_architectures_do_too(new_run, dataset, tmp_path, arch, steps):
    size = [56, 28] if arch.startswith("dinov2") else [64, 32]
    sizes = {"model.width": None, "model.blocks": None, "data.size": size}
    run = new_run(settings=sizes | {"model.arch": arch, "run.steps": steps, "optimizer.lr": 1e-4})
    run.train("--set", "validate.every_epochs=0", "--set", "checkpoint.every_epochs=0")
    assert_classifies_as_predict(run, dataset, tmp_path)


def test_a_stored_multilabel_run_gives_what_predict_does(dataset, tmp_path):
    folder = shutil.copytree(HALFWAY / "multilabel", tmp_path / "run")
    model = export(folder, tmp_path)
    pixels = fit_images(model, sorted(dataset.glob("val/*/000.jpg")), tmp_path / "images")
    rows = predict_table(folder, tmp_path / "images", *UNCROPPED, "--set", "run.precision=fp32")
    theirs = [[float(row[name]) for name in json.loads(notes(model)["classes"])] for row in rows]
    for (logits,) in at_batch_sizes(model, pixels):
        np.testing.assert_allclose(1 / (1 + np.exp(-logits)), theirs, atol=TOLERANCE / 10)


@pytest.mark.parametrize("size", ["16", "[12,20]"])
def test_the_manuals_example_classifies_as_predict_does(trained, tmp_path, monkeypatch, capsys, size):
    words = ("--set", f"data.size={size}")
    trained.command("export", tmp_path / "model.onnx", *words)
    photos = make_photos(tmp_path / "photos")
    for path, row in zip(photos, predict_table(trained.folder, photos[0].parent, *words), strict=True):
        logits = run_example(CLASSIFYING, path, monkeypatch)["logits"]
        assert capsys.readouterr().out == row["class"] + "\n"
        scores = np.sort(np.exp(logits - np.logaddexp.reduce(logits)))[::-1]
        theirs = [float(row[name]) for name in ("score", "score_2", "score_3")]
        np.testing.assert_allclose(scores, theirs, atol=TOLERANCE)


def test_the_file_describes_itself_and_needs_no_data(new_run, tmp_path):
    names = ['a "b" %s\\', "Ünï 花"]
    data = make_class_folders(tmp_path / "data", 4, classes=dict(zip(names, CLASSES.values(), strict=False)))
    settings = {"data.train": data, "data.val": None, "data.size": [12, 20], "data.mean": [0.5, 0.25, 0]}
    run = new_run(
        settings=settings | {"data.background": "white", "run.steps": 2, "checkpoint.every_steps": 1}
    )
    run.train()
    shutil.rmtree(data)
    model = export(
        run.folder, tmp_path / "new", "--checkpoint", run.checkpoint(1), "--set", "run.device=cuda"
    )
    assert [(one.name, one.shape) for one in model.get_inputs()] == [("image", ["N", 3, 12, 20])]
    assert [(one.name, one.shape) for one in model.get_outputs()] == [("logits", ["N", 2])]
    found = notes(model)
    assert json.loads(found.pop("classes")) == names
    assert found == {
        "task": "classify",
        "step": "1",
        "size": "[12, 20]",
        "fit": "crop",
        "cover": "[14, 23]",
        "filter": "bilinear",
        "background": "white",
        "mean": "[0.5, 0.25, 0]",
        "std": "[0.229, 0.224, 0.225]",
    }
    assert str(tmp_path).encode() not in (tmp_path / "new/model.onnx").read_bytes()


# ---- Detectors ----


@pytest.fixture(scope="module")
def scenes(tmp_path_factory) -> tuple[Path, dict]:
    root = tmp_path_factory.mktemp("scenes")
    more = {"data.size": [32, 48], "validate.every_epochs": 0, "boxes.peaks": 20, "boxes.pictures": False}
    return root / "JPEGImages", make_detection_data(root) | more


@pytest.fixture(scope="module")
def detector(tmp_path_factory, scenes) -> Run:
    """With two stacks, so that NMS has the same object twice."""
    run = Run(tmp_path_factory.mktemp("detector"), "run", scenes[1] | {"model.stacks": 2, "run.steps": 60})
    run.train()
    return run


def parse_boxes(text: str) -> np.ndarray:
    """Rows of label, score and corners."""
    rows = [
        [list(CLASSES).index(name), *map(float, rest)] for name, *rest in map(str.split, text.splitlines())
    ]
    return np.reshape(rows, (-1, 6))


def assert_detects_as_predict(run: Run, images: Path, tmp_path: Path, settings: dict) -> None:
    model = export(run.folder, tmp_path, *set_options(settings))
    pixels = fit_images(model, sorted(images.glob("val00[012].jpg")), tmp_path / "images")
    run.command("predict", tmp_path / "images", "--out", tmp_path / "out", *set_options(settings))
    for boxes, scores, labels in at_batch_sizes(model, pixels):
        assert [list(one.shape[1:]) for one in (boxes, scores, labels)] == [
            one.shape[1:] for one in model.get_outputs()
        ]
        for number, ours in enumerate(np.dstack([labels, scores, boxes])):
            theirs = parse_boxes((tmp_path / f"out/boxes/{number}.txt").read_text())
            assert len(theirs) or settings.get("boxes.min_score") == 1
            np.testing.assert_allclose(ours[: len(theirs)], theirs, atol=TOLERANCE)
            assert (ours[len(theirs) :] == [-1, 0, 0, 0, 0, 0]).all()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"boxes.nms_across_classes": "true", "boxes.nms_iou": 0.2},
        {"boxes.nms": "soft", "boxes.min_score": 0.02},
        {"boxes.nms": "soft", "boxes.nms_across_classes": "true", "boxes.nms_sigma": 0.3},
        {"boxes.nms": "none", "boxes.peaks": 4096},
        {"boxes.min_score": 1},
    ],
    ids=str,
)
def test_a_detector_gives_what_predict_does(detector, scenes, tmp_path, settings):
    assert_detects_as_predict(detector, scenes[0], tmp_path, settings)


@pytest.mark.parametrize(
    "variant",
    [
        {
            "normalized_boxes": True,
            "activation": "prelu",
            "neck_activation": "mish",
            "pool": "average",
            "spp": True,
        },
        pytest.param(
            {"activation": "leaky_relu", "neck_activation": "celu", "pool": "conv"}, marks=pytest.mark.long
        ),
    ],
    ids=["normalized", "leaky"],
)
def test_its_variants_do_too(scenes, tmp_path, variant):
    run = Run(tmp_path, "run", scenes[1] | {f"model.{key}": value for key, value in variant.items()})
    run.train()
    assert_detects_as_predict(run, scenes[0], tmp_path, {})


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory, scenes) -> Run:
    more = {"data.size": [64, 96], "run.steps": 30}
    run = Run(tmp_path_factory.mktemp("pyramid"), "run", scenes[1] | TINY_PYRAMID | more)
    run.train()
    return run


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"boxes.nms_across_classes": "true"},
        {"boxes.nms": "soft"},
        {"boxes.nms": "none"},
        {"boxes.min_score": 1},
    ],
    ids=str,
)
def test_a_pyramid_gives_what_predict_does(pyramid, scenes, tmp_path, settings):
    assert_detects_as_predict(pyramid, scenes[0], tmp_path, settings)


@pytest.mark.parametrize("kind", ["detector", "pyramid"])
def test_the_manuals_example_detects_as_predict_does(request, kind, scenes, tmp_path, monkeypatch, capsys):
    detector = request.getfixturevalue(kind)
    capsys.readouterr()
    words = ("--set", "boxes.peaks=1")
    detector.command("export", tmp_path / "model.onnx", *words)
    (tmp_path / "photos").mkdir()
    scene = Image.open(scenes[0] / "val000.jpg")
    scene.save(tmp_path / "photos/small.jpg")
    scene.resize((210, 150)).rotate(90, expand=True).save(tmp_path / "photos/large.jpg", exif=exif_of(6))
    detector.command("predict", tmp_path / "photos", "--out", tmp_path / "out", *words)
    for path in (tmp_path / "photos").iterdir():
        run_example(DETECTING, path, monkeypatch)
        ours = parse_boxes(capsys.readouterr().out)
        theirs = parse_boxes((tmp_path / f"out/boxes/{path.stem}.txt").read_text())
        assert len(theirs)
        np.testing.assert_allclose(ours[:, :2], theirs[:, :2], atol=TOLERANCE)
        np.testing.assert_allclose(ours[:, 2:], theirs[:, 2:], atol=TOLERANCE * max(Image.open(path).size))


# ---- Semantic segmentation ----


@pytest.mark.parametrize("short_side", [0, 40])
def test_the_manuals_example_segments_as_predict_does(tmp_path, monkeypatch, short_side):
    more = {"data.size": [32, 24], "data.short_side": short_side, "data.val": None}
    run = Run(tmp_path, "run", make_masks(tmp_path / "data") | more)
    run.train()
    model = export(run.folder, tmp_path)
    assert model.get_outputs()[0].shape[1:] == [4, 32, 24]
    photos = shutil.copytree(tmp_path / "data/val/images", tmp_path / "photos")
    run.command("predict", photos, "--out", tmp_path / "out")
    for path in photos.iterdir():
        ours = run_example(SEGMENTING, path, monkeypatch)["mask"]
        theirs = np.array(Image.open(tmp_path / f"out/masks/{path.stem}.png"))
        assert (ours == theirs).mean() > 0.998 and len(np.unique(theirs)) > 1


# ---- Operations that no model has ----


def drive(case: str, samples: int, file: Path) -> subprocess.CompletedProcess:
    words = [BUILD / "tests/drivers/onnx", case, str(samples), file]
    return subprocess.run(words, capture_output=True, text=True, env=environment(), timeout=DEADLINE)


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("case", ["elements", "views", "sums", "attention", "windows"])
def test_every_operation_gives_what_the_trainer_does(tmp_path, case, samples):
    done = drive(case, samples, tmp_path / "model.onnx")
    assert done.returncode == 0, done.stderr
    model, theirs = open_model(tmp_path / "model.onnx"), json.loads(done.stdout)
    (ours,) = infer(model, np.reshape(theirs["image"], (samples, *json.loads(notes(model)["size"]), 3)))
    np.testing.assert_allclose(ours.ravel(), np.float32(theirs["logits"]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ("odd_element", "element in odd: BCE cannot be exported"),
        ("odd_operation", "cross_entropy in loss: this operation cannot be exported"),
        ("odd_number", "constant in odd: its number depends on the size of the batch"),
        ("odd_size", "slice in odd: an ONNX export needs each size to be fixed"),
    ],
)
def test_what_has_no_rule_is_named_with_its_layer(tmp_path, case, complaint):
    done = drive(case, 3, tmp_path / "model.onnx")
    assert done.returncode == 2 and complaint in done.stderr


# ---- The file ----


@pytest.mark.parametrize("task", ["compress", "segment", "contrast"])
def test_other_tasks_are_refused(tmp_path, task):
    message = launch("export", HALFWAY / task, tmp_path / "new/model.onnx", expect=2).stderr
    assert re.search(rf"checkpoints/\S+ is of the {task} task.*classify, multilabel, detect", message)
    assert list(tmp_path.iterdir()) == []


def test_it_replaces_only_an_earlier_export(trained, tmp_path):
    file = tmp_path / "model.ONNX"
    for precious in (b"someone's own model", trained.checkpoint().read_bytes()):
        file.write_bytes(precious)
        assert "would be lost" in trained.command("export", file, expect=2).stderr
        assert file.read_bytes() == precious
    file.write_bytes(b"")
    trained.command("export", file)
    first = file.read_bytes()
    assert "step" in trained.command("export", file).stdout
    assert file.read_bytes() == first


def test_a_failure_leaves_the_earlier_file(trained, tmp_path):
    file = tmp_path / "model.onnx"
    trained.command("export", file)
    before = file.read_bytes()
    assert (
        "at most 2.1 GB"
        in trained.command(
            "export", file, "--set", "model.width=1024", "--set", "model.blocks=2", expect=2
        ).stderr
    )
    assert "model.conv1.weight" in trained.command("export", file, "--set", "model.width=16", expect=2).stderr
    words = ["prlimit", f"--fsize={len(before) // 2}", LAUNCH, "export", trained.file, file]
    done = subprocess.run(words, capture_output=True, text=True, env=environment(), timeout=DEADLINE)
    assert done.returncode == 1 and "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == before
