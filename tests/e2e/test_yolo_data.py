"""YOLO's labels as the tools write them."""

import pytest
from loader_driver import Data
from test_detect_data import DETECT, scenes

LABEL = "1 0.5 0.25 0.5 0.25\n"
DOG = [("dog", (0.25, 0.125, 0.75, 0.375), 0)]
NAMES = "names: [cat, dog]\n"


def add_split(data: Data, images: str, labels: str, stem: str = "a") -> None:
    data.add(f"{images}/{stem}.jpg")
    data.write(f"{labels}/{stem}.txt", LABEL)


def read_label(data: Data, label: str | bytes, yaml: str = "") -> list:
    data.add("images/a.jpg")
    data.write("labels/a.txt", label)
    data.write("data.yaml", f"train: images\n{NAMES}{yaml}")
    return scenes(data, data_train="data.yaml")["a.jpg"]


@pytest.mark.parametrize(
    ("folders", "yaml"),
    [
        ("KIND/SPLIT", "path: .\ntrain: images/train\nval: images/val\nnames:\n  0: cat\n  1: dog\n"),
        (
            "KIND/SPLIT",
            "path: ../datasets/pets # root\ntrain: images/train\nval: images/val\ntest:\n" + NAMES,
        ),
        ("KIND/SPLIT", "train: /content/pets/images/train/\nval: C:\\pets\\images\\val\n" + NAMES),
        ("KIND/SPLIT", "train: [images/train]\nval: labels/val\nnames: {1: dog, 0: cat}\n"),
        ("pets/KIND/SPLIT", "path: pets\ntrain: images/train\nval: images/val\nnames:\n- cat\n- 'dog'\n"),
        (
            "SPLIT/KIND",
            "train: ../train/images\nval: ../val/images\n\nnc: 2\nroboflow:\n  version: 1\n" + NAMES,
        ),
        ("SPLIT/KIND", "\ufefftrain: train\r\nval: val\r\n" + NAMES),
        ("KIND/SPLIT", "path: ./\ntrain: train.txt\nval: val.txt\n" + NAMES),
    ],
)
def test_a_data_yaml_names_both_splits(data, folders, yaml):
    for split, start in {"train": "data/", "val": "./"}.items():
        add_split(
            data,
            *(folders.replace("KIND", kind).replace("SPLIT", split) for kind in ("images", "labels")),
            split,
        )
        data.write(f"{split}.txt", f"{start}images/{split}/{split}.jpg\n")
    data.write("data.yaml", yaml)
    for split in ("train", "val"):
        assert scenes(data, split, data_train="data.yaml") == {f"{split}.jpg": DOG}
    assert data.index(**DETECT | {"data_train": "data.yaml"})["classes"] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("images", "labels", "names", "named"),
    [
        ("images", "labels", "classes.txt", "."),
        ("images/train", "labels/train", "labels/train/classes.txt", "images/train"),
        ("obj_train_data", "obj_train_data", "obj.names", "train.txt"),
        ("train", "train", "train/_darknet.labels", "train"),
    ],
)
def test_layouts_without_one(data, images, labels, names, named):
    add_split(data, images, labels)
    data.write(names, "cat\r\ndog\r\n")
    data.write("train.txt", f"data/{images}/a.jpg\n")
    assert scenes(data, data_train=named) == {"a.jpg": DOG}


def test_classes_with_no_names_are_numbers_or_those_of_the_settings(data):
    add_split(data, "images", "labels")
    assert data.index(**DETECT)["classes"] == ["0", "1"]
    assert scenes(data, data_classes=["cat", "dog"]) == {"a.jpg": DOG}


def test_a_no_break_space_in_a_name_is_a_space(data):
    assert read_label(data, LABEL, "names: [cat, guide\u00a0dog]")[0][0] == "guide dog"


def test_empty_and_missing_label_files_are_background(data):
    add_split(data, "images", "labels")
    data.add("images/b.jpg", "images/c.jpg")
    data.write("labels/b.txt", "\n")
    data.write("labels/d.txt", LABEL)
    assert [len(objects) for objects in scenes(data).values()] == [1, 0, 0]
    assert "no label file (1)" in data.messages and "no image of their name (1)" in data.messages


@pytest.mark.parametrize(
    ("label", "yaml"),
    [
        ("\ufeff1.0\t.5  0.25 5e-1 0.25 \r\n\r\n", ""),
        ("1 0,5 0,25 0,5 0,25", ""),
        ("1,0.5,0.25,0.5,0.25", ""),
        ("1 0.5 0.25 0.5 0.25 0.93", ""),
        ("1 0.25 0.125 0.75 0.25 0.5 0.375", ""),
        ("1 0.5 0.25 0.5 0.25 0.9 0.9 2 0 0 0", "kpt_shape: [2, 3]"),
        (LABEL.encode("utf-16"), ""),
    ],
)
def test_lines_that_mean_the_same(data, label, yaml):
    assert read_label(data, label, yaml) == DOG


@pytest.mark.parametrize(
    ("label", "complaint"),
    [
        ("2 0.5 0.5 0.1 0.1", "no class 2 among the 2"),
        ("dog 0.5 0.5 0.1 0.1", "write the number of a class"),
        ("1 0.5 0.5 0.1", "3 numbers"),
        ("1 0.5 0.5 0.1 0.1 0.2 0.2 0.3", "7 numbers"),
        ("1 0.5 nan 0.1 0.1", '"nan" is no number'),
        ("1 50 40 10 10", "data.box_unit"),
    ],
)
def test_lines_that_are_refused(data, label, complaint):
    read_label(data, LABEL)
    data.write("labels/a.txt", LABEL + label)
    message = data.refusal(**DETECT | {"data_train": "data.yaml"})
    assert "a.txt:2" in message and complaint in message


@pytest.mark.parametrize(
    ("yaml", "complaint"),
    [
        ("train: images\nnc: 3\n" + NAMES, "data.yaml:2: nc is not"),
        ("train: images\nnames: cat, dog\n", "write the names as a list"),
        ("train: images\nnames:\n  0: cat\n  0: dog\n", "data.yaml:4"),
        ("train: images\nnames:\n\t- cat\n", "not valid YAML"),
        ("val: images\n" + NAMES, "has no `train`"),
        ("", "has no keys"),
        ("train: " + "[" * 100 + "]" * 100, "nested more than"),
    ],
)
def test_files_that_are_refused(data, yaml, complaint):
    add_split(data, "images", "labels")
    data.write("data.yaml", yaml)
    assert complaint in data.refusal(**DETECT | {"data_train": "data.yaml"})


def test_a_download_is_never_run(data):
    data.write("data.yaml", f"train: gone\n{NAMES}download: |\n  touch {data.root}/ran\n")
    assert "Nothing is downloaded" in data.refusal(**DETECT | {"data_train": "data.yaml"})
    assert not (data.root / "ran").exists()
