"""Every layout of data, in every place that data can be in, gives what it gives as loose files."""

import json
import shutil
from pathlib import Path

import pytest
from loader_driver import Data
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
]
UNLISTED = ["shards", "csv", "coco boxes", "coco tags", "cloud list"]
ARCHIVED = [layout for layout in LAYOUTS if layout != "shards"]


class Everything:
    """A folder with the data of every task, and archives of it."""

    def __init__(self, root: Path):
        self.root = root
        self.loose = root / "loose"
        self.settings = {task: recipe(self.loose / task) for task, recipe in RECIPES.items()}
        for pattern in SPARE:
            for path in self.loose.glob(pattern):
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        write_shards(self.loose / "classify/train", self.loose / "classify/shards/%d.tar", per_shard=12)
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
