"""Every layout of data, in every place that data can be in, gives what it gives as loose files."""

import json
import shutil
from pathlib import Path

import pytest
from loader_driver import Data, photo
from recipes import RECIPES
from stores import from_folder, write_shards

# The task whose recipe makes the data, and the path within that. Those that name every file need no listing.
LAYOUTS = {
    "class folders": ("classify", "train"),
    "shards": ("classify", "shards/{0..2}.tar"),
    "csv": ("multilabel", "tags.csv"),
    "voc list": ("detect", "ImageSets/Main/val.txt"),
    "voc folder": ("detect", "Annotations"),
    "coco boxes": ("detect", "val.json"),
    "coco tags": ("multilabel", "../detect/val.json"),
    "yolo": ("detect", "../yolo/data.yaml"),
    "yolo folder": ("detect", "../yolo/train/images"),
    "yolo list": ("detect", "../yolo/list.txt"),
    "masks": ("semantic", "train"),
    "mask list": ("semantic", "train/list.txt"),
    "images": ("compress", "train"),
    "videos": ("segment", "train"),
    "clouds": ("contrast", "train"),
    "cloud list": ("contrast", "clouds.txt"),
}
SPARE = [
    "*/val",
    "*/valid",
    "detect/*/train*",
    "classify/train/*/0[12]?.jpg",
    "multilabel/images/*/0[2-4]?.jpg",
    "semantic/train/*/0[2-4]?.*",
]
UNLISTED = ["shards", "csv", "coco boxes", "coco tags", "yolo list", "cloud list"]
ARCHIVED = [layout for layout in LAYOUTS if layout != "shards"]


def write_yolo(root: Path) -> None:
    """As Roboflow exports it. One image has no labels."""
    root.mkdir()
    data = Data(root)
    for split in ("train", "valid"):
        for number in range(6):
            data.add(f"{split}/images/{number}.jpg", image=photo(40, 30, number))
            if number > 0:
                data.write(f"{split}/labels/{number}.txt", f"{number % 2} 0.5 0.4 0.{number + 2} 0.6\n")
    data.write(
        "data.yaml",
        "train: ../train/images\nval: ../valid/images\nnames: [cone, cube]\nroboflow: {version: 1}\n",
    )
    data.write("list.txt", "".join(f"./train/images/{number}.jpg\n" for number in range(6)))


class Everything:
    """A folder with the data of every task, and archives of it."""

    def __init__(self, root: Path):
        self.root = root
        self.loose = root / "loose"
        self.settings = {
            task: RECIPES[task](self.loose / task) for task in {task for task, _ in LAYOUTS.values()}
        }
        for pattern in SPARE:
            for path in self.loose.glob(pattern):
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        write_shards(self.loose / "classify/train", self.loose / "classify/shards/%d.tar", per_shard=12)
        write_yolo(self.loose / "yolo")
        (self.loose / "semantic/train/list.txt").write_text("\n".join(f"{number:03}" for number in range(9)))
        clouds = self.loose / "contrast"
        names = [str(path.relative_to(clouds)) for path in sorted(clouds.glob("train/*/*"))]
        (clouds / "clouds.txt").write_text("\n".join([*names, "missing.npy"]))
        for form in ("zip", "tar"):
            shutil.make_archive(root / "all", form, self.loose)
        self.expected: dict[str, tuple] = {}

    def read(self, data: Data, layout: str, place: str | Path) -> tuple:
        task, path = LAYOUTS[layout]
        settings = {key.replace(".", "_", 1): value for key, value in self.settings[task].items()}
        settings = {"data_batch": 4} | settings | {"data_val": None, "checkpoint_best": None}
        settings["data_train"] = f"{place}/{task}/{path}"
        index = json.loads(data.drive("index", **settings))
        decoded = json.loads(data.drive("check", "", **settings))["decoded"]
        return index["hash"], index["classes"], decoded, data.drive("train", 4, **settings)

    def assert_same(self, data: Data, layout: str, place: str | Path) -> None:
        if layout not in self.expected:
            self.expected[layout] = self.read(data, layout, self.loose)
        assert self.read(data, layout, place) == self.expected[layout]


@pytest.fixture(scope="module")
def everything(tmp_path_factory) -> Everything:
    return Everything(tmp_path_factory.mktemp("everything"))


@pytest.mark.parametrize("layout", ARCHIVED)
@pytest.mark.parametrize("archive", ["all.zip", "all.tar"])
def test_in_an_archive(everything, data, layout, archive):
    everything.assert_same(data, layout, everything.root / archive)


@pytest.mark.parametrize("layout", ARCHIVED)
@pytest.mark.parametrize("archive", ["all.zip", "all.tar"])
def test_in_an_archive_on_a_web_server(everything, data, serve, layout, archive):
    everything.assert_same(data, layout, f"{serve(from_folder(everything.root)).url}/{archive}")


@pytest.mark.parametrize("layout", UNLISTED)
def test_on_a_web_server(everything, data, serve, layout):
    everything.assert_same(data, layout, serve(from_folder(everything.loose)).url)


def test_in_a_bucket(everything, data, bucket):
    bucket.put_folder(everything.root)
    for layout in LAYOUTS:
        everything.assert_same(data, layout, f"{bucket.url}/loose")
    for layout in ARCHIVED:
        everything.assert_same(data, layout, f"{bucket.url}/all.zip")


def test_the_names_of_classes_may_lie_elsewhere_than_the_data(everything, data, serve):
    settings = {"run_task": "semantic", "data_size": 32, "data_train": everything.loose / "semantic/train"}
    remote = f"{serve(from_folder(everything.root)).url}/all.zip/semantic/classes.txt"
    assert data.index(data_class_file=remote, **settings) == data.index(**settings)


def test_a_data_yaml_in_an_archive_brings_its_validation_data(everything, new_run):
    settings = {"data.train": everything.root / "all.zip/yolo/data.yaml", "data.val": None, "run.steps": 1}
    run = new_run(settings=everything.settings["detect"] | settings)
    run.train()
    assert run.ask("eval")["val/samples"] == 6
