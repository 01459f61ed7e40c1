"""WebDataset shards, as the webdataset library and img2dataset write them."""

import io
import json
import os
import tarfile

import pytest
import webdataset
from harness import assert_same_tensors, launch
from loader_driver import Data, photo
from stores import write_shards, write_tar


def jpeg(seed: int = 0) -> bytes:
    stream = io.BytesIO()
    photo(24, 20, seed).save(stream, "JPEG")
    return stream.getvalue()


def write_samples(data: Data, name: str, *samples: dict) -> None:
    """Each gets an image and a key."""
    with webdataset.TarWriter(str(data.root / name)) as writer:
        for number, sample in enumerate(samples):
            writer.write({"__key__": f"{number:03}", "jpg": jpeg(number)} | sample)


@pytest.mark.parametrize(
    "named", ["shards/train-{000..002}.tar", "shards/train-*.tar", "sh?rds/*-00{0,[12]}.tar", "shards"]
)
def test_shards_give_the_batches_of_the_folders_that_they_were_made_from(data, dataset, named):
    write_shards(dataset / "train", data.root / "shards/train-%03d.tar")
    assert data.index(data_train=named)["classes"] == ["0", "1", "2"]
    assert data.drive("train", 12, data_train=named, data_batch=8) == data.drive(
        "train", 12, data_train=dataset / "train", data_batch=8
    )


def test_the_samples_are_those_that_the_library_reads(data):
    labels = [10, 2, 2, 33, 10]
    for shard in range(20):
        write_samples(
            data, f"{shard}.tar", *({"cls": label, "depth.png": b"-", "txt": "words"} for label in labels)
        )
    theirs = webdataset.WebDataset(str(data.root / "{0..19}.tar"), shardshuffle=False)
    index = data.index(data_train="{0..19}.tar")
    assert index["classes"] == ["2", "10", "33"]
    assert [(name, index["classes"][label]) for name, (label,) in index["train"]] == [
        (f"{sample['__key__']}.jpg", sample["cls"].decode()) for sample in theirs
    ]


def test_a_run_on_shards_has_the_weights_of_one_on_folders(trained, new_run, dataset, tmp_path):
    write_shards(dataset / "train", tmp_path / "train-%03d.tar")
    write_shards(dataset / "val", tmp_path / "val-%03d.tar")
    run = new_run(
        settings={"data.train": "train-{000..002}.tar", "data.val": "val-000.tar", "data.threads": 3}
    )
    run.train("--stop-at", 9)
    run.train()
    assert_same_tensors(run.tensors(), trained.tensors())
    assert run.ask("eval", "--data", tmp_path / "train-*.tar")["val/samples"] == 48


def test_the_output_of_img2dataset(data):
    """Each sample has a caption and a record, in which pandas may have left a NaN."""
    records = [
        {"url": "http://a/NaN", "similarity": float("nan"), "label": name, "width": 24} for name in "bab"
    ]
    write_samples(
        data, "00000.tar", *({"json": json.dumps(record).encode(), "txt": "a"} for record in records)
    )
    data.write("00000.parquet", "PAR1")
    data.write("00000_stats.json", "{}")
    (data.root / "_tmp").mkdir()
    assert data.labels(data_train=".") == {"000.jpg": ["b"], "001.jpg": ["a"], "002.jpg": ["b"]}
    assert len(data.index(data_train=".", run_task="compress", data_size=64)["train"]) == 3


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"json": {"labels": ["dog", "cat", "dog"]}}, {"json": {"labels": []}}, [["cat", "dog"], []]),
        ({"json": {"tags": "big cat, dog"}}, {"json": {"tags": "dog"}}, [["big cat", "dog"], ["dog"]]),
        ({"json": {"labels": {"cat": True, "dog": 0}}}, {"json": {"labels": {"dog": 1}}}, [["cat"], ["dog"]]),
        ({"json": {"labels": [0, 1]}}, {"json": {"labels": [7]}}, [["0", "1"], ["7"]]),
        ({"json": {"labels": [0, 1]}}, {"json": {"labels": [1.0, 1.0]}}, [["1"], ["0", "1"]]),
        ({"cls": b"3 12\r\n"}, {"cls": b"\xef\xbb\xbf12"}, [["12", "3"], ["12"]]),
    ],
)
def test_several_labels(data, first, second, expected):
    write_samples(data, "a.tar", first, second)
    assert list(data.labels(data_train="a.tar", run_task="multilabel").values()) == expected


def test_the_field_of_the_labels_can_be_named(data):
    write_samples(data, "a.tar", *({"json": {"about": {"kind": kind}}} for kind in ("x", "y", None)))
    assert "set data.label_field" in data.refusal(data_train="a.tar")
    assert data.labels(data_train="a.tar", data_label_field="about.kind") == {
        "000.jpg": ["x"],
        "001.jpg": ["y"],
    }
    assert "left out images with no label (1); the first is" in data.messages


def test_a_shard_may_be_cut_anywhere(data):
    write_samples(data, "0.tar", {"cls": 0}, {"cls": 1})
    members = {
        f"{key}.{part}": contents for key in "ab" for part, contents in (("jpg", jpeg()), ("cls", b"1"))
    }
    whole = write_tar(data.root / "1.tar", members).read_bytes()
    with tarfile.open(data.root / "1.tar") as listed:
        image, label = listed.getmember("b.jpg"), listed.getmember("b.cls")
    outcomes = {
        0: (2, 0),
        100: (2, 0),
        image.offset: (3, 0),
        image.offset + 9: (3, 0),
        image.offset_data + 9: (3, 1),
    }
    for length, expected in (outcomes | {label.offset_data: (3, 0), label.offset_data + 512: (4, 0)}).items():
        data.write("1.tar", whole[:length])
        result = json.loads(data.drive("check", "", data_train="{0,1}.tar"))
        assert (result["decoded"], len(result["bad"])) == expected, length
        assert "1.tar is cut short" in data.messages


def test_a_run_goes_on_past_a_truncated_shard(new_run, dataset, tmp_path):
    write_shards(dataset / "train", tmp_path / "train-%d.tar")
    with tarfile.open(tmp_path / "train-1.tar") as listed:
        os.truncate(tmp_path / "train-1.tar", listed.getmember("green/009.jpg").offset_data + 100)
    run = new_run(settings={"data.train": "train-*.tar", "data.val": None})
    assert "train-1.tar/green/009.jpg: its archive is cut short" in run.train().stderr
    assert run.series("data/bad_samples")[-1][1] > 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data_train": "train-{0..1}.tar"}, "there is no shard"),
        ({"data_train": "trian-*.tar"}, "matches no tar file"),
        ({"data_train": "{0..999999999}.tar"}, "too many"),
        ({"data_train": "."}, "shards of several splits"),
        (
            {"data_train": "train-0.tar", "data_val": "val-0.tar"},
            'val-0.tar/000.jpg: class "9" is not in the training',
        ),
        ({"data_train": "both.tar"}, "both.tar/000.jpg: it has 2 labels"),
        ({"data_train": "train-*.tar", "run_task": "detect", "data_size": 64}, "takes no shards"),
    ],
)
def test_mistakes_are_explained(data, settings, words):
    write_samples(data, "train-0.tar", {"cls": 0}, {"cls": 1})
    write_samples(data, "val-0.tar", {"cls": 9})
    write_samples(data, "both.tar", {"json": {"label": ["a", "b"]}})
    assert words in data.refusal(**settings)


def test_a_folder_with_brackets_in_its_name_is_no_pattern(data):
    data.add("set [1] {a,b}/x/1.jpg", "set [1] {a,b}/y/1.jpg")
    assert len(data.labels(data_train="set [1] {a,b}")) == 2


def test_init_tells_the_shards_of_the_splits_apart(dataset, tmp_path):
    for split in ("train", "val"):
        write_shards(dataset / split, tmp_path / f"shards/{split}-%03d.tar")
    options = ["--set=model.arch=resnet_small", "--set=run.device=cpu"]
    shown = launch("init", "classify", tmp_path / "new", "--data", tmp_path / "shards", *options).stdout
    assert "shards/*train*.tar" in shown and "shards/*val*.tar" in shown
