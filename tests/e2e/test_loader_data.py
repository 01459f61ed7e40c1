"""Data as people have it: class folders, CSV files, COCO JSON and bad samples."""

import json
import os
import shutil
import unicodedata

import numpy as np
import pytest
from loader_driver import Data, photo
from PIL import Image


@pytest.fixture
def pictures(data) -> Data:
    data.add("images/a.jpg", "images/b.png", "images/c d.jpg")
    return data


# ---- Class folders ----


def test_litter_is_ignored_and_the_rest_is_found(data):
    wanted = ["B/deep/er/1.PNG", "B/no-extension", "a b/2.JPG", "a b/x.y.png", "猫/é.png"]
    data.add(*(f"train/{name}" for name in wanted), "other/3.png", "val/B/4.png")
    data.add("train/.ipynb_checkpoints/1.png", "train/__MACOSX/B/1.png", "train/B/._1.png", "train/loose.png")
    for name in ("B/Thumbs.db", "B/.DS_Store", "B/README", "B/notes.txt", "empty/.keep", "B/film.gif"):
        data.write(f"train/{name}", "litter")
    for link, target in {"linked": "../other", "B/loop": "..", "B/up": "../..", "B/self": "self"}.items():
        (data.root / "train" / link).symlink_to(target)
    os.mkfifo(data.root / "train/B/pipe.png")
    index = data.index()
    assert index["classes"] == ["B", "a b", "linked", "猫"]
    assert [name for name, _ in index["train"]] == sorted([*wanted, "linked/3.png"])
    assert "in no class folder (1)" in data.messages
    assert "GIF" in data.messages


def test_a_class_name_that_is_not_utf8_is_escaped(data):
    data.add("train/a/1.png", os.fsdecode(b"train/caf\xe9/1.png"))
    assert data.index()["classes"] == ["a", "caf\\xe9"]
    assert data.batches("train", 1)[0]["bad"] == 0


def test_a_class_that_validation_lacks_shifts_no_other(data):
    data.add(
        *(f"train/{name}/1.png" for name in "abc"),
        "val/.ipynb_checkpoints/1.png",
        "val/a/1.png",
        "val/c/1.png",
    )
    assert data.labels("val", data_val="val") == {"a/1.png": ["a"], "c/1.png": ["c"]}


def test_validation_classes_are_matched_by_name(data):
    data.add("train/apple/1.png", "train/bean/1.png", "train/crème/1.png", "val/Apple/1.png")
    data.add(unicodedata.normalize("NFD", "val/crème/1.png"))
    assert [tags for _, tags in data.index(data_val="val")["val"]] == [[0], [2]]
    data.add("val/baen/1.png")
    assert 'class "baen" is not in the training data; did you mean "bean"?' in data.refusal(data_val="val")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["other/1.png"], "does not exist; set data.train"),
        (["train/1.png"], "holds no class folders"),
        (["train/a/1.png"], "at least two"),
        (["train/train/a/1.png", "train/val/a/1.png"], "holds splits and not classes"),
    ],
)
def test_wrong_folders_are_explained(data, files, message):
    data.add(*files)
    assert message in data.refusal()


def test_the_hash_survives_a_move_and_no_change(data):
    data.add("train/a/1.png", "train/b/2.png")
    before = data.index()["hash"]
    shutil.move(data.root / "train", data.root / "moved")
    assert data.index(data_train="moved")["hash"] == before
    shutil.move(data.root / "moved/b/2.png", data.root / "moved/b/3.png")
    assert data.index(data_train="moved")["hash"] != before


def test_a_file_stays_on_its_side_of_the_split(data):
    def held_out(count, **settings):
        for number in range(count):
            data.write(f"train/{number % 3}/photograph-{number:08}.jpg", "")
        index = data.index(data_val_fraction=0.2, **settings)
        assert len(index["train"]) + len(index["val"]) == count
        assert index["bytes"] < 100 * count
        return {name for name, _ in index["val"]}

    few, many = held_out(300), held_out(1000, run_seed=5)
    assert few == {name for name in many if int(name[-12:-4]) < 300}
    assert 160 < len(many) < 240
    assert "leaves none of the 1000 samples for validation" in data.refusal(data_val_fraction=1e-6)


# ---- CSV ----

FLAGS = "image,cat,big dog\na.jpg,1,0\nb.png,1,1\nc d.jpg,0,0\n"
TAGGED = {"a.jpg": ["cat"], "b.png": ["big dog", "cat"], "c d.jpg": []}
SPELLINGS = {
    "clean": FLAGS,
    "bom-crlf": "\ufeff" + FLAGS.replace("\n", "\r\n"),
    "cr": FLAGS.replace("\n", "\r"),
    "utf-16": FLAGS.replace(",", "\t").encode("utf-16"),
    "semicolons": "sep=;\n" + FLAGS.replace(",", ";").replace("1", "1,0"),
    "quotes": '"image","cat","big dog"\n"a.jpg","1","0"\n" b.png ", 1 ,1\n"c d.jpg",0,0',
    "empty-rows": FLAGS.replace("\n", ",,\n,,\n\n"),
    "title": "My labels,,\nExported by, me\n\n" + FLAGS + "Total,2,1\n",
    "unknown-heading": "Labels\n" + FLAGS.replace("image", "IMAGE\\LABEL"),
    "header-case": FLAGS.replace("image", "File Name"),
    "words": FLAGS.replace("1", "TRUE").replace("0", "false"),
    "floats": FLAGS.replace("0", "0.0").replace("1", "1.0E+00"),
    "blanks": FLAGS.replace("0", ""),
    "minus-for-no": FLAGS.replace("0", "-1"),
    "no-break-space": FLAGS.replace(" ", "\xa0"),
    "no-extension": FLAGS.replace(".jpg", "").replace(".png", ""),
    "backslashes": FLAGS.replace("\n", "\n.\\").removesuffix(".\\"),
    "another-machine": FLAGS.replace("\n", "\nC:\\me\\images\\").removesuffix("C:\\me\\images\\"),
    "pandas": ",cat,big dog,image,notes\n0,1,0,a.jpg,fine\n1,1,1,b.png,\n2,0,0,c d.jpg,blurred\n",
    "tags": "image,tags\na,cat\nb,cat; big dog\nc d,\n",
    "python-lists": "id,labels\na,['cat']\nb,\"['cat', 'big dog']\"\nc d,[]\n",
    "row-for-each-tag": "path,label\nb.png,big dog|\na.jpg,cat\nb.png,cat\nc d.jpg,nan\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_labels(pictures, spelling):
    pictures.write("labels.csv", SPELLINGS[spelling])
    assert pictures.labels(run_task="multilabel", data_train="labels.csv") == TAGGED


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.jpg,10\nb.png,2\n",
        "a.jpg,10.0\nb.png,2.0\n",
        "a.jpg 10\nb.png 2\n",
        "id,width,Class,file\n7,640,10,a.jpg\n8,480,2,b.png\n",
        "image,2,10\na,0,1\nb,1,0\n",
    ],
)
def test_classify_reads_a_csv(pictures, text):
    pictures.write("labels.csv", text)
    index = pictures.index(data_train="labels.csv")
    assert (index["classes"], index["train"]) == (["2", "10"], [["a.jpg", [1]], ["b.png", [0]]])


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("multilabel", FLAGS.replace("b.png,1", "\nb.png,2"), 'labels.csv:4: column "cat" holds "2"'),
        ("multilabel", FLAGS.replace("b.png,1", "b.png,"), 'labels.csv:3: column "cat" holds ""'),
        ("multilabel", FLAGS.replace("b.png", '"b.png'), "labels.csv:3: a quote is never closed"),
        ("multilabel", FLAGS.replace("big dog", "cat"), 'labels.csv:1: two columns are headed "cat"'),
        ("multilabel", FLAGS.split("\n", 1)[1], "have no header"),
        ("multilabel", "image,tags\na,cat,dog\n", "labels.csv:2: the row has 3 cells and the header 2"),
        ("multilabel", "image,tags\nx,cat\n", "set data.images"),
        ("classify", FLAGS, 'labels.csv:3: "b.png" has several labels'),
        ("classify", "image,label\na,cat\nb,#N/A\n", 'labels.csv:3: "b" has no label'),
        ("classify", "image,kind,place\na,cat,home\nb,dog,park\n", 'head it "label"'),
        ("classify", "image,label\n", "has only a header"),
        ("classify", "\n", "is empty"),
        ("classify", b"PK\3\4\x14\0\6\0\x08\0\0\0\xff\xfd", "save it as CSV"),
    ],
)
def test_wrong_tables_are_explained(pictures, task, text, message):
    pictures.write("labels.csv", text)
    assert message in pictures.refusal(run_task=task, data_train="labels.csv")


def test_unknown_labels_reach_the_batch(pictures):
    pictures.write("train.csv", FLAGS)
    pictures.write("val.csv", "image,BIG DOG\na,1\nb,-1\nc d,0\n")
    (batch,) = pictures.batches("val", 1, run_task="multilabel", data_train="train.csv", data_val="val.csv")
    assert batch["target"].tolist() == [[-1, 1], [-1, -1], [-1, 0]]


def test_images_are_found_by_convention_and_never_guessed(data):
    decomposed = unicodedata.normalize("NFD", "é.png")
    data.add("train/1.png", f"train/{decomposed}", "train/old/3.png", "val/1.png", "val/3.png")
    data.write("lists/train.csv", "file,label\n1.png,x\né.png,y\n3.png,x\n")
    assert data.labels(data_train="lists/train.csv") == {"1.png": ["x"], decomposed: ["y"]}
    assert "left out 1 of 3 entries" in data.messages

    data.write("lists/all.csv", "file,label\n3,x\n1,y\n")
    assert list(data.labels(data_train="lists/all.csv", data_images="train")) == ["old/3.png", "1.png"]
    assert 'all.csv:3: "1" could be train/1.png or val/1.png' in data.refusal(
        data_train="lists/all.csv", data_images="."
    )


@pytest.mark.parametrize(
    "start",
    [
        "..\\..\\tool\\media\\3\\",
        "../upload/",
        "~/set/",
        "https://host/set/",
        "s3://bucket/",
        "media/upload/3/",
    ],
)
def test_names_may_start_from_somewhere_else(data, start):
    data.add("images/a.jpg", "images/b.jpg")
    data.write("train.csv", f"path,label\n{start}a.jpg,cat\n{start}b.jpg,dog\n")
    assert data.labels(data_train="train.csv") == {"a.jpg": ["cat"], "b.jpg": ["dog"]}
    assert ("without their leading folders" in data.messages) == start.startswith("media")


def test_a_namesake_in_another_folder_does_not_stand_in(data):
    data.add("train/a.jpg", "train/b.jpg")
    data.write("val.csv", "path,label\nval/a.jpg,cat\nval/b.jpg,dog\n")
    assert 'there is no image "val/a.jpg"' in data.refusal(data_train="val.csv")


def test_classes_that_look_alike_are_pointed_out(pictures):
    pictures.write("labels.csv", "image,label\na,cat\nb,Cat\n")
    assert pictures.index(data_train="labels.csv")["classes"] == ["Cat", "cat"]
    assert '"Cat" and "cat" are two classes' in pictures.messages


def test_tags_that_are_parted_in_two_ways_are_pointed_out(pictures):
    pictures.write("labels.csv", "image,tags\na,cat dog\nb,dog;cat;hot dog\n")
    pictures.index(run_task="multilabel", data_train="labels.csv")
    assert '"cat dog" is taken as one tag' in pictures.messages


# ---- COCO ----

COCO = {"run_task": "multilabel", "data_train": "annotations/instances_train2017.json"}


def instances(**changes) -> dict:
    outline = {"counts": [1, 2], "size": {"id": 5}, "image_id": 99}
    return {
        "info": {"images": [{"id": 3}]},
        "annotations": [
            {"segmentation": outline, "image_id": 20, "category_id": 3},
            {"category_id": 90, "image_id": 20.0},
            {"category_id": "90", "image_id": 20},
            {"image_id": 1, "category_id": 90},
        ],
        "images": [{"file_name": f"{number}.jpg", "id": number} for number in (1, 20, 7)],
        "categories": [{"id": 90, "name": "zebra"}, {"id": 5, "name": "yak"}, {"id": 3, "name": "ant"}],
    } | changes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("folder", "padding"), [("train2017", 0), ("images/train2017", 1_500_000)])
def test_coco_gives_the_annotated_images(data, encoding, folder, padding):
    data.add(*(f"{folder}/{number}.jpg" for number in (1, 20, 7)))
    data.write(COCO["data_train"], json.dumps(instances(info="x" * padding)).encode(encoding))
    index = data.index(**COCO)
    assert index["classes"] == ["zebra", "yak", "ant"]
    assert index["train"] == [["1.jpg", [0]], ["20.jpg", [0, 2]]]


SAVED_JSON = {
    "Windows-1252": lambda text: text.encode("cp1252"),
    "two marks": lambda text: ("\ufeff" + text).encode("utf-8-sig"),
    "lone returns": lambda text: ("// by hand\r" + text).encode(),
    "big-endian, no mark": lambda text: text.encode("utf-16-be"),
}


@pytest.mark.parametrize("form", SAVED_JSON)
@pytest.mark.parametrize("padding", [0, 1_500_000])
def test_coco_is_read_alike_whatever_its_size(data, form, padding):
    data.add(*(f"train2017/{number}.jpg" for number in (1, 20, 7)))
    categories = [{"id": 90, "name": "zèbre"}, {"id": 3, "name": "bœuf"}]
    text = json.dumps(instances(info="é" * padding, categories=categories), ensure_ascii=False)
    data.write(COCO["data_train"], SAVED_JSON[form](text))
    assert data.index(**COCO)["classes"] == ["zèbre", "bœuf"]


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize("indent", ["", " "])
def test_a_large_files_lines_are_counted_however_they_end(data, end, indent):
    data.write(COCO["data_train"], indent + end * 1_100_000 + "{]")
    assert ".json:1100001: it is not valid JSON" in data.refusal(**COCO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(instances(images=[]), indent=1), ".json:10: an annotation has the image id 20"),
        (json.dumps(instances(categories=[{"id": 3}])), 'an entry of "categories" has no "name"'),
        (json.dumps(instances(images=[{"id": 1, "file_name": name} for name in "ab"])), "stands for both"),
        (json.dumps(instances(annotations=[])), "has no annotations"),
        ('{"images": [], "annotations": []}', 'has no "categories"'),
        ("\n" * 2_000_000 + '{"images": [}', ".json:2000001: it is not valid JSON"),
        (json.dumps(instances())[:-30], "it is not valid JSON"),
        (json.dumps(instances(info={"area": float("nan")})), '{"area": '),
        ("[" * 100_000, "nested more than 100 deep"),
    ],
    ids=range(9),
)
def test_wrong_json_is_explained(data, text, message):
    data.write(COCO["data_train"], text)
    assert message in data.refusal(**COCO)


# ---- Bad samples ----


@pytest.fixture
def spoilt(data) -> Data:
    """Twenty samples, of which the last three are bad."""
    data.add(*(f"train/{'ab'[number // 10]}/{number:02}.jpg" for number in range(19)), image=photo(64, 64))
    data.write("train/b/17.jpg", "")
    data.write("train/b/18.jpg", (data.root / "train/b/18.jpg").read_bytes()[:-200])
    (data.root / "train/b/19.jpg").symlink_to("nowhere")
    return data


def test_bad_samples_are_named_once_counted_and_replaced(spoilt):
    before = {path: path.read_bytes() for path in spoilt.root.glob("train/*/*") if path.exists()}
    batches = spoilt.batches("train", 4, data_batch=20, data_threads=3)
    for batch in batches:
        assert batch["bad"] == 3
        assert set(batch["sample"]) == set(range(17))
        assert np.array_equal(batch["label"], batch["sample"] // 10)
    for text in (
        "17.jpg: the file is empty",
        "18.jpg: the file is truncated",
        "19.jpg: the file has vanished",
    ):
        assert spoilt.messages.count(text) == 1
    assert before == {path: path.read_bytes() for path in before}


def test_validation_leaves_bad_samples_out(spoilt):
    (batch,) = spoilt.batches("val", 1, data_val="train")
    assert batch["bad"] == 3
    assert batch["sample"].tolist() == [*range(17), -1, -1, -1]
    assert not batch["image"][17:].any()


def test_too_many_bad_samples_stop_the_run_with_the_list(spoilt):
    spoilt.write("train/a/00.jpg", "<html>404</html>")
    spoilt.drive("train", 2, expect=2)
    last_words = spoilt.messages[spoilt.messages.index("4 of the 20 training samples are bad") :]
    assert all(f"{number:02}.jpg" in last_words for number in (0, 17, 18, 19))
    assert spoilt.batches("train", 1, data_batch=20, data_max_bad_fraction=0.2)[0]["bad"] == 4


def test_the_check_lists_what_is_bad_and_draws_the_rest(spoilt, tmp_path):
    result = json.loads(spoilt.drive("check", tmp_path / "samples.png", data_threads=3))
    assert [entry["path"][-6:] for entry in result["bad"]] == ["17.jpg", "18.jpg", "19.jpg"]
    assert (result["decoded"], result["class_counts"], result["too_many_bad"]) == (17, [10, 10], False)
    picture = np.asarray(Image.open(result["picture"]))
    assert (np.ptp(picture, axis=2) > 20).mean() > 0.5
