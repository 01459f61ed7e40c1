"""`launch init`: generated data that can be learned, and settings that fit the user's."""

import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
from detection import coco_file
from harness import launch, read_metrics, set_options
from mock_hub import Hub
from PIL import Image

QUICK = set_options({"run.device": "cpu", "run.threads": 1, "model.width": 8})


def make(root: Path, files: dict[str, str | tuple]) -> Path:
    """A tuple is the size of an image, and a string is text."""
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, str):
            (root / name).write_text(contents)
        else:
            Image.new("RGB", contents).save(root / name)
    return root


def classes(folder: str, names: str = "ab", size: tuple = (150, 112)) -> dict:
    return {f"{folder}/{name}/0.jpg": size for name in names}


def init(tmp_path: Path, task: str, files: dict, data: str = "") -> dict:
    launch("init", task, tmp_path, "--scratch", "--data", make(tmp_path / "d", files) / data)
    return tomllib.loads((tmp_path / "run.toml").read_text())


@pytest.mark.parametrize(("task", "score"), [("classify", "val/top1"), ("multilabel", "val/map_class")])
@pytest.mark.heavy
def test_generated_data_is_learned_after_a_move(tmp_path, task, score):
    launch("init", task, "my project", cwd=tmp_path)
    moved = (tmp_path / "my project").rename(tmp_path / "moved")
    launch(moved / "run.toml", *QUICK, cwd="/")
    assert read_metrics(moved / "runs/run")[-1][score] > 0.9


TABLE = "image,a,b\n0.jpg,1,0\n"
IMAGE = {"images/0.jpg": (9, 9)}
LAYOUTS = [
    ("classify", classes("train") | classes("val"), "", "d/train", "d/val"),
    ("classify", classes("Training") | classes("Testing"), "", "d/Training", "d/Testing"),
    ("classify", classes("seg_train") | classes("seg_test"), "", "d/seg_train", "d/seg_test"),
    ("classify", classes("train") | classes("valid") | classes("test"), "train", "d/train", "d/valid"),
    ("classify", classes("train") | classes("test", "x"), "", "d/train", None),
    ("classify", {"train/0.jpg": (9, 9), "car/0.jpg": (9, 9)}, "", "d", None),
    ("classify", classes("unpacked") | classes("__MACOSX"), "", "d/unpacked", None),
    (
        "classify",
        {
            "train.csv": "0.jpg,a\n1.jpg,b\n",
            "test.csv": "0.jpg\n",
            "train/0.jpg": (9, 9),
            "train/1.jpg": (9, 9),
        },
        "",
        "d/train.csv",
        None,
    ),
    ("multilabel", {"train.csv": TABLE, "val.csv": TABLE} | IMAGE, "", "d/train.csv", "d/val.csv"),
    ("multilabel", {"labels.csv": TABLE} | IMAGE, "labels.csv", "d/labels.csv", None),
    (
        "multilabel",
        {
            f"annotations/{name}2014.json": coco_file({"0.jpg": {}})
            for name in ("captions_train", "instances_train", "instances_val")
        }
        | IMAGE,
        "",
        "d/annotations/instances_train2014.json",
        "d/annotations/instances_val2014.json",
    ),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: f"{layout[3]}+{layout[4]}")
def test_usual_layouts_are_found(tmp_path, layout):
    task, files, data, train, val = layout
    found = init(tmp_path, task, files, data)["data"]
    assert (found["train"], found.get("val")) == (train, val)
    assert not (val and "val_fraction" in found)


@pytest.mark.parametrize(
    ("image", "size", "arch"),
    [((28, 28), 28, "resnet_small"), ((150, 112), 96, "resnet18"), ((500, 333), 224, "resnet18")],
)
def test_the_images_decide_size_and_model(tmp_path, image, size, arch):
    settings = init(tmp_path, "classify", classes("train", size=image) | {"train/a/broken.jpg": "no image"})
    assert (settings["data"]["size"], settings["model"]["arch"]) == (size, arch)


@pytest.mark.parametrize("extension", ["jfif", "ppm", "PGM"])
def test_every_kind_of_image_that_trains_is_found(tmp_path, extension):
    found = init(tmp_path, "classify", {f"train/{name}/0.{extension}": (9, 9) for name in "ab"})
    assert found["data"]["train"] == "d/train"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The only hub that a launch of this test knows. init only fetches its file."""
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    hub = Hub({"model.safetensors": b"weights"}, repository="facebook/dinov2-small")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    yield hub
    hub.close()


def init_photos(tmp_path: Path, *words: str, sizes: tuple = (2, 2)) -> tuple[dict, str]:
    files = {f"train/{label}/{n}.jpg": (90, 60) for label, count in enumerate(sizes) for n in range(count)}
    done = launch("init", "classify", tmp_path, "--data", make(tmp_path / "d", files), *words)
    text = (tmp_path / "run.toml").read_text()
    assert max(len(line) for line in text.splitlines() if "#" in line) <= 100
    return tomllib.loads(text), done.stdout + done.stderr


@pytest.mark.heavy
def test_photos_get_a_pretrained_backbone(tmp_path, hub):
    settings, said = init_photos(tmp_path)
    assert settings["model"]["weights"] == "hf://facebook/dinov2-small"
    assert settings["data"]["size"] == 112 and "blocks.*" in settings["model"]["freeze"]
    assert f"{settings['run']['epochs']} epochs, about" in said
    assert list((tmp_path / "home").rglob("model.safetensors"))
    launch("check", tmp_path / "run.toml", "--graph")


def start_pyramid(tmp_path: Path, task: str, files: dict, *words: str) -> dict:
    launch("init", task, tmp_path, "--data", make(tmp_path / "d", files), *words)
    launch("check", tmp_path / "run.toml", "--graph")
    return tomllib.loads((tmp_path / "run.toml").read_text())


@pytest.mark.heavy
def test_a_yolo_export_gets_a_pretrained_pyramid_and_its_own_validation(tmp_path, hub):
    hub.repository = "timm/resnet18.a1_in1k"
    files = {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [cat]\n"}
    for split in ("train", "valid"):
        files |= {f"{split}/images/a.jpg": (90, 60), f"{split}/labels/a.txt": "0 0.5 0.5 0.4 0.4"}
    settings = start_pyramid(tmp_path, "detect", files)
    assert (
        settings["data"]["train"] == settings["data"]["val"] == "d/data.yaml"
        and settings["data"]["size"] == 256
    )
    assert settings["model"] == {
        "arch": "fpn",
        "backbone": "resnet18",
        "weights": f"hf://{hub.repository}",
        "width": 64,
    }


def test_a_backbone_of_the_users_own_gets_a_pyramid(tmp_path, hub):
    files = {"images/a.jpg": (90, 60), "labels/a.txt": "0 0.5 0.5 0.4 0.4"}
    settings = start_pyramid(
        tmp_path, "detect", files, *set_options({"model.backbone": "mobilenet_v2", "data.size": 64})
    )
    assert (settings["model"], hub.requests) == ({"arch": "fpn", "backbone": "mobilenet_v2", "width": 64}, [])


@pytest.mark.parametrize(
    ("layout", "train"), [("SPLIT/KIND/a.png", "d/train"), ("KIND/SPLIT/a.png", "d/images/train")]
)
def test_masks_are_found_with_their_validation(tmp_path, layout, train):
    for split in ("train", "val"):
        for kind in ("images", "masks"):
            path = tmp_path / "d" / layout.replace("SPLIT", split).replace("KIND", kind)
            path.parent.mkdir(parents=True)
            Image.linear_gradient("L").point(lambda value: 255 * (value > 99)).save(path)
    data = start_pyramid(tmp_path, "semantic", {}, "--scratch")["data"]
    assert (data["train"], data["val"]) == (train, train.replace("train", "val"))


@pytest.mark.parametrize("words", [["--scratch"], ["--set", "model.arch=resnet18"]])
def test_the_hub_is_left_alone_if_the_user_says_so(tmp_path, hub, words):
    settings, said = init_photos(tmp_path, *words, "--set", "run.epochs=2")
    assert (settings["model"], settings["run"]["epochs"], hub.requests) == ({"arch": "resnet18"}, 2, [])
    assert "from scratch" in said


def test_the_users_own_weights_are_fine_tuned(tmp_path, hub):
    settings, _ = init_photos(tmp_path, "--set", "model.weights=hf://some/where", "--set", "run.epochs=2")
    assert (settings["optimizer"]["kind"], "freeze" in settings["model"], hub.requests) == (
        "adamw",
        False,
        [],
    )


def test_a_hub_that_cannot_be_reached_is_named(tmp_path, hub):
    hub.close()
    settings, said = init_photos(tmp_path)
    assert settings["model"] == {"arch": "resnet18"}
    assert "cannot fetch hf://facebook/dinov2-small" in said and "starts from scratch" in said


@pytest.mark.parametrize(("sizes", "balance"), [((3, 8), None), ((3, 9), True)])
def test_skewed_classes_are_balanced(tmp_path, sizes, balance):
    settings, _ = init_photos(tmp_path, "--scratch", "--set", "run.epochs=2", sizes=sizes)
    assert settings["data"].get("balance") == balance


def test_a_step_is_divided_until_it_fits_the_memory(tmp_path):
    """It would take 700 GB at once."""
    words = set_options({"data.batch": 32768, "data.size": 224, "run.epochs": 1, "run.device": "cpu"})
    settings, _ = init_photos(tmp_path, "--scratch", *words)
    assert settings["data"]["batch"] == 32768 and 1 < settings["data"]["accumulate"] <= 4096


def test_the_file_trains_on_the_users_data(tmp_path, dataset):
    launch("init", "classify", tmp_path, "--data", dataset / "train")
    launch(tmp_path / "run.toml", *QUICK, "--set", "run.steps=2")
    assert len((tmp_path / "run.toml").read_text().splitlines()) < 30


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        ("classify", {f"{name}/0.jpg": "no image" for name in "ab"}, "2 of the 2 samples that were tried"),
        ("classify", classes("train") | {"val/a/0.jpg": ""}, "val/a/0.jpg: the file is empty"),
        ("multilabel", {"train.csv": TABLE}, 'no image "0.jpg"'),
        ("multilabel", {"train.json": '{"_via_settings": {}}'} | IMAGE, 'has no "images"'),
        ("detect", {"0.xml": "<annotations/>", "0.jpg": (9, 9)}, "export it as Pascal VOC"),
        ("segment", classes("train"), "holds no JPEGImages"),
        ("compress", {"0.png": "no image"}, "not a JPEG"),
        ("contrast", {"0.png": (9, 9)}, "not a depth image"),
        ("contrast", {"0.ply": "no cloud"}, "not a PLY file"),
    ],
)
def test_data_that_cannot_be_read_is_refused(tmp_path, task, files, message):
    assert (
        message
        in launch("init", task, tmp_path / "new", "--data", make(tmp_path / "d", files), expect=2).stderr
    )
    assert not (tmp_path / "new").exists()


def test_a_key_that_the_data_needs_can_be_given(tmp_path):
    words = ("init", "multilabel", "new", "--data", make(tmp_path / "d", {"labels.csv": TABLE}))
    make(tmp_path / "else/where", {"0.jpg": (9, 9)})
    assert "--set KEY=VALUE" in launch(*words, expect=2, cwd=tmp_path).stderr
    launch(*words, *set_options({"data.images": "else/where", "run.steps": 3}), cwd=tmp_path)
    written = tomllib.loads((tmp_path / "new/run.toml").read_text())
    assert written["data"]["images"] == str(tmp_path / "else/where")
    assert written["run"] == {"task": "multilabel", "steps": 3}


@pytest.mark.parametrize("count", range(1, 9))
def test_a_handful_of_samples_is_split_only_if_both_sides_get_some(tmp_path, count):
    (tmp_path / "d").mkdir()
    for number in range(count):
        Image.new("RGB", (64, 64), (200, 30 * number, 0)).save(tmp_path / f"d/kodim{number}.png")
    said = launch("init", "compress", "new", "--data", "d", cwd=tmp_path).stdout
    assert {1: "validation: none", 8: "validation: 20%"}.get(count, "validation") in said
    asked = ("--set", "data.val_fraction=0.2")
    launch("check", "new/run.toml", cwd=tmp_path)
    launch("check", "new/run.toml", *asked, cwd=tmp_path, expect=2 if "validation: none" in said else 0)
    launch("init", "compress", "b", "--data", "d", *asked, cwd=tmp_path, expect=2 if "none" in said else 0)


def test_scans_are_measured_with_the_columns_that_are_given(tmp_path):
    units = []
    for columns in (4, 6):
        folder = tmp_path / f"scans{columns}"
        folder.mkdir()
        for number in range(4):
            points = np.random.default_rng(number).uniform(-0.4, 0.4, (600, 3))
            np.hstack([points, np.full((600, columns - 3), 255)]).astype("<f4").tofile(
                folder / f"{number}.bin"
            )
        project = tmp_path / str(columns)
        launch("init", "contrast", project, "--data", folder, "--set", f"data.point_columns={columns}")
        units.append(tomllib.loads((project / "run.toml").read_text())["data"]["unit"])
    assert units == [0.8, 0.8]


def test_nothing_is_overwritten_or_written_in_vain(tmp_path):
    make(
        tmp_path,
        {"a/run.toml": "mine", "b/data/file": "mine", "empty/x/y": "", "empty/z/y": ""} | classes("c"),
    )
    before = sorted(tmp_path.rglob("*"))
    for words, message in [
        (["classify", "a"], "a/run.toml exists"),
        (["classify", "b"], "--data b/data"),
        (["classify", "a/run.toml"], "name a folder"),
        (["clasify", "new"], 'did you mean "classify"'),
        (["classify", "new", "--data", "absent"], "does not exist"),
        (["classify", "new", "--data", "empty"], "found no training data"),
        (["multilabel", "new", "--data", "c"], "COCO"),
        (["classify", "c", "--data", "c"], "within the training data"),
    ]:
        assert message in launch("init", *words, expect=2, cwd=tmp_path).stderr
    assert sorted(tmp_path.rglob("*")) == before
