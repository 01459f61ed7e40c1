"""Boxes as people have them, and whether they stay on their objects."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from detection import TINY_DETECTOR, bndbox, coco_file, element, voc_file, voc_object
from harness import assert_same_tensors
from loader_driver import Data, exif_of
from PIL import Image, ImageOps

DETECT = {"run_task": "detect", "model_depth": 1, "data_train": "."}
CAT = voc_object("cat", (1, 2, 8, 9))
PLAIN, DIFFICULT, CROWD = range(3)


def objects_of(words) -> list[tuple]:
    """A Scene of tasks/detect/boxes.h, given as 32-bit words: each object's corners, class and kind."""
    rows = np.array(words, np.int32)[3 : 3 + 6 * words[2]].reshape(-1, 6)
    return [(*row[:4].view(np.float32).tolist(), *row[4:].tolist()) for row in rows]


def scenes(data: Data, split: str = "train", **settings) -> dict[str, list]:
    index = data.index(**DETECT | settings)
    return {
        name: [(index["classes"][number], tuple(box), kind) for *box, number, kind in objects_of(words)]
        for name, words in index[split]
    }


def read_one(data: Data, xml: str | bytes) -> list:
    data.add("a.jpg")
    data.write("a.xml", xml)
    return scenes(data)["a.jpg"]


def refusal(data: Data, xml: str | bytes, **settings) -> str:
    data.add("a.jpg")
    data.write("a.xml", xml)
    return data.refusal(**DETECT | settings)


# ---- Layouts ----


@pytest.mark.parametrize(
    ("images", "annotations", "named"),
    [
        ("JPEGImages", "Annotations", "."),
        ("JPEGImages", "Annotations", "JPEGImages"),
        ("JPEGImages", "Annotations", "Annotations"),
        ("set", "set", "set"),
        ("set/img", "set/xmls", "set"),
        ("photos", "outputs", "photos"),
        ("train", "labels", "train"),
        ("train_images", "train_labels", "train_images"),
        ("images/train", "annotations/train", "images/train"),
        ("images/train", "annotations/train", "annotations/train"),
        ("data/one", "data/two", "data"),
    ],
)
def test_xml_is_found_beside_the_images_or_in_a_sibling_folder(data, images, annotations, named):
    data.add(f"d/{images}/a.1.jpg", f"d/{images}/b.PNG")
    data.write(f"d/{annotations}/a.1.xml", voc_file(CAT))
    data.write(f"d/{annotations}/b.PNG.XML", voc_file())
    data.write(f"d/{annotations}/._a.1.xml", b"\0\5\26\7")
    found = {name.split("/")[-1]: objects for name, objects in scenes(data, data_train=f"d/{named}").items()}
    assert found == {"a.1.jpg": [("cat", (1, 2, 8, 9), PLAIN)], "b.PNG": []}
    assert data.messages == ""


@pytest.mark.parametrize(("images", "annotations"), [("images/{}", "labels/{}"), ("{}_images", "{}_labels")])
@pytest.mark.parametrize("whole", [False, True])
def test_namesakes_in_two_splits_keep_their_own_boxes(data, images, annotations, whole):
    for split in ("train", "val"):
        data.add(f"{images.format(split)}/1.jpg")
        data.write(f"{annotations.format(split)}/1.xml", voc_file(voc_object(split, (1, 1, 5, 5))))
    found = scenes(data, data_train="." if whole else images.format("val"))
    assert [objects[0][0] for objects in found.values()] == (["train", "val"] if whole else ["val"])


def test_lists_are_read_as_tools_write_them_and_masks_are_no_samples(data):
    for stem in ("a", "b c", "d", "e", "unlisted"):
        data.add(f"JPEGImages/{stem}.jpg", f"SegmentationClass/{stem}.png")
        data.write(f"Annotations/{stem}.xml", voc_file(CAT))
    lines = [
        "d -1",
        "",
        "b c ",
        "./JPEGImages/a.jpg ./Annotations/a.xml",
        "C:\\voc\\JPEGImages\\e.jpg",
        "gone",
    ]
    data.write("ImageSets/Main/train.txt", "\r\n".join(lines).encode("utf-16"))
    found = scenes(data, data_train="ImageSets/Main/train.txt")
    assert list(found) == [f"JPEGImages/{stem}.jpg" for stem in ("d", "b c", "a", "e")]
    assert '"gone" on line 6' in data.messages
    assert len(scenes(data, data_keep_unannotated=True)) == 5


def test_a_line_that_is_commented_out_names_no_image(data):
    for stem in ("a", "b", "#1"):
        data.add(f"JPEGImages/{stem}.jpg")
        data.write(f"Annotations/{stem}.xml", voc_file(CAT))
    comments = [
        "# b",
        "# JPEGImages/b.jpg",
        "#./JPEGImages/b.jpg ./Annotations/b.xml",
        "#/old/JPEGImages/b.jpg",
    ]
    data.write("train.txt", "\n".join(["a", *comments, "#1"]))
    assert list(scenes(data, data_train="train.txt")) == ["JPEGImages/a.jpg", "JPEGImages/#1.jpg"]
    assert "left out" not in data.messages


def test_unpaired_files_are_named(data):
    data.add("a.jpg", "bare.jpg")
    data.write("a.xml", voc_file(CAT))
    data.write("orphan.xml", voc_file(CAT))
    assert list(scenes(data)) == ["a.jpg"]
    assert all(word in data.messages for word in ("bare.jpg", "keep_unannotated", "orphan.xml"))
    assert scenes(data, data_keep_unannotated=True)["bare.jpg"] == []
    data.add("a.png")
    assert "a.jpg or a.png" in data.refusal(**DETECT)


def test_classes_are_sorted_or_listed_and_merged(data):
    names = ["person", "Hat", "head", "dog", "car"]
    data.add("train/a.jpg", "val/a.jpg")
    data.write("train/a.xml", voc_file(*(voc_object(name, (1, 1, 5, 5)) for name in names)))
    data.write("val/a.xml", voc_file(voc_object("hat", (1, 1, 5, 5)), voc_object("persn", (1, 1, 5, 5))))
    assert data.index(**DETECT | {"data_train": "train"})["classes"] == sorted(names)
    both = DETECT | {"data_train": "train", "data_val": "val"}
    assert 'val/a.xml:4: class "persn" is not in the training data; did you mean "person"?' in data.refusal(
        **both
    )

    listed = ["person | head", "helmet|hat|dog", *(f"other {number}" for number in range(30))]
    assert data.index(**both, data_classes=listed)["classes"][:3] == ["person", "helmet", "other 0"]
    assert "not in data.classes (1)" in data.messages
    merged = scenes(data, **both, data_classes=listed)["a.jpg"]
    assert [name for name, *_ in merged] == ["person", "helmet", "person", "helmet"]
    assert '"hat" twice' in data.refusal(**both, data_classes=["hat", "cap|hat"])
    assert "no box of a class in data.classes" in data.refusal(**both, data_classes=["bird"])


def test_coco_keeps_crowds_empty_images_and_the_order_of_categories(data):
    data.add("images/a.jpg", "images/b.jpg")
    coco = {
        "annotations": [
            {"image_id": "x", "category_id": 9, "bbox": [1, 2.5, 3, 4e0], "segmentation": [[1, 2]]},
            {"image_id": "x", "category_id": 4, "bbox": ["0", "0", "9", "9"], "iscrowd": True},
            {"image_id": "x", "category_id": 4, "bbox": []},
        ],
        "images": [{"id": 7, "file_name": "b.jpg"}, {"id": "x", "file_name": "a.jpg", "width": None}],
        "categories": [{"id": 9, "name": "zebra"}, {"id": 4, "name": "ant"}],
    }
    data.write("train.json", json.dumps(coco))
    assert scenes(data, data_train="train.json") == {
        "b.jpg": [],
        "a.jpg": [("zebra", (1, 2.5, 4, 6.5), PLAIN), ("ant", (0, 0, 9, 9), CROWD)],
    }
    assert "no area (1)" in data.messages
    assert data.index(**DETECT | {"data_train": "train.json"})["classes"] == ["zebra", "ant"]
    coco["annotations"][0]["bbox"] = [1, 2, 3]
    data.write("train.json", json.dumps(coco))
    assert 'train.json:1: "bbox" holds "1 2 3"' in data.refusal(**DETECT | {"data_train": "train.json"})


def cvat_attributes(**values) -> str:
    pairs = (element("name", name) + element("value", value) for name, value in values.items())
    return element("attributes", *(element("attribute", pair) for pair in pairs))


@pytest.mark.parametrize("degrees", [0, 40, 90, 180, -205.5])
@pytest.mark.parametrize("form", ["coco", "coco-flat", "voc", "robndbox"])
def test_a_rotated_box_becomes_the_upright_one_around_it(data, form, degrees):
    data.add("a.jpg")
    turn = {"rotation": degrees}
    if form.startswith("coco"):
        fields = {"attributes": {"occluded": False} | turn} if form == "coco" else turn
        data.write(
            "a.json", coco_file({"a.jpg": {"bbox": [10, 20, 30, 10], "more": {"rotation": 7}} | fields})
        )
    elif form == "voc":
        data.write("a.xml", voc_file(voc_object("cat", (10, 20, 40, 30), cvat_attributes(**turn, age=7))))
    else:
        numbers = map(element, ("cx", "cy", "w", "h", "angle"), (25, 25, 30, 10, np.radians(degrees)))
        data.write(
            "a.xml", voc_file(element("object", element("name", "cat"), element("robndbox", *numbers)))
        )
    ((_, box, _),) = scenes(data, data_train="a.json" if form.startswith("coco") else ".")["a.jpg"]
    corners = 25 + 25j + np.array([15 + 5j, 15 - 5j, -15 + 5j, -15 - 5j]) * np.exp(1j * np.radians(degrees))
    assert box == pytest.approx(
        [end(part) for end in (min, max) for part in (corners.real, corners.imag)], 1e-5
    )
    assert ("boxes that are rotated (1)" in data.messages) == (degrees % 180 != 0)


# ---- XML ----


@pytest.mark.parametrize("written", ["45.70000076293945", "45,7", " 4.57e1\n", "+45.7"])
def test_fractional_coordinates_are_kept(data, written):
    [(_, box, _)] = read_one(data, voc_file(voc_object("cat", (1, written, 8, 99))))
    assert box == (1, float(np.float32(45.7)), 8, 99)


@pytest.fixture
def decimal_comma(tmp_path) -> dict:
    """The environment of a locale that writes 1,5. Few machines have one installed, so it is made here."""
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    (tmp_path / "charmap").write_text("<code_set_name> ASCII\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    numeric = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    command = ["localedef", "--force", "--quiet", "--charmap=./charmap", "./comma"]
    subprocess.run(command, input=numeric, text=True, cwd=tmp_path)
    # glibc's newlocale, which one of libcurl's libraries calls as it loads, leaks its copy of LOCPATH.
    (tmp_path / "leaks").write_text("leak:argz_add_sep\n")
    env = {"LOCPATH": tmp_path, "LC_ALL": "comma", "LSAN_OPTIONS": f"suppressions={tmp_path}/leaks"}
    assert subprocess.check_output(["locale", "decimal_point"], env=env) == b",\n"
    return env


def test_a_locale_with_a_decimal_comma_moves_no_box(new_run, data, decimal_comma):
    data.add("a.jpg", image=Image.new("RGB", (64, 64)))
    data.write("a.xml", voc_file(voc_object("cat", (1.5, "45.70000076293945", 30.25, 60))))
    settings = TINY_DETECTOR | {"data.train": data.root, "data.val": None, "run.steps": 2}
    plain, local = new_run("plain", settings), new_run("local", settings)
    plain.train(env={"LC_ALL": "C"})
    local.train(env=decimal_comma)
    assert_same_tensors(local.tensors(), plain.tensors())
    assert local.series("train/loss") == plain.series("train/loss")


def test_only_an_objects_own_children_count_in_any_order(data):
    head = element("part", element("name", "head"), bndbox((3, 3, 4, 4)))
    person = element(
        "object", head, bndbox((8, 9, 1, 2)), element("difficult", 1), head, element("name", "person")
    )
    owner = element("owner", element("name", "someone"))
    assert read_one(data, voc_file(owner, person, CAT)) == [
        ("person", (1, 2, 8, 9), DIFFICULT),
        ("cat", (1, 2, 8, 9), PLAIN),
    ]


def test_a_size_of_zero_a_wrong_filename_and_empty_boxes_do_no_harm(data):
    data.add("a.jpg", "b.jpg", image=Image.new("RGB", (40, 20)))
    data.write("b.xml", voc_file(size=(40, 20)))
    empty = [voc_object("cat", (5, 5, 5, 9)), voc_object("cat", ("",) * 4), element("object")]
    data.write("a.xml", voc_file(element("filename", "b.jpg"), voc_object("cat", (10, 5, 45, 15)), *empty))
    [batch] = data.batches("val", 1, **DETECT, data_val=".")
    first, second = batch["scene"].view(np.int32)
    assert (*first[:2], objects_of(first), objects_of(second)) == (40, 20, [(10, 5, 40, 15, 0, PLAIN)], [])
    assert "no area (3); the first is at" in data.messages and "a.xml:4" in data.messages
    assert "not of the size" not in data.messages


def declared(encoding: str, name: str) -> str:
    return f'<?xml version="1.0" encoding="{encoding}"?>\n' + voc_file(voc_object(name, (1, 2, 8, 9)))


SAVED = {
    "byte order mark": ("café", declared("UTF-8", "café").encode("utf-8-sig")),
    "Notepad's Unicode": ("café", declared("UTF-8", "café").replace("\n", "\r\n").encode("utf-16")),
    "big-endian, no mark": ("café", declared("UTF-16", "café").encode("utf-16-be")),
    "no mark, an odd size": ("café", declared("UTF-16", "café").encode("utf-16-le") + b"\x1a"),
    "Notepad's ANSI": ("café", declared("UTF-8", "café").encode("cp1252")),
    "ANSI, undeclared": ("café", voc_file(voc_object("café", (1, 2, 8, 9))).encode("cp1252")),
    "stale UTF-16": ("café", declared("utf-16", "café").encode()),
    "stale Latin-1": ("café", declared("ISO-8859-1", "café").encode()),
    "GB2312": ("安全帽", declared("GB2312", "安全帽").encode("gbk")),
    "Cyrillic": ("каска", declared("windows-1251", "каска").encode("cp1251")),
    "pasted": ("cat", "\n  " + declared("UTF-8", "\n\t\tcat\n\t").replace("\n", "\r") + "\n\n\x1a"),
    "references": ("a&b é", declared("UTF-8", "a&amp;b &#233;")),
    "markup": (
        "a&b",
        "<!DOCTYPE annotation><!-- c -->" + voc_file(voc_object("<![CDATA[a&b]]>", (1, 2, 8, 9))),
    ),
    "prefixes and capitals": ("CAT", voc_file(CAT).upper().replace("<", "<v:").replace("<v:/", "</v:")),
}


@pytest.mark.parametrize("form", SAVED)
def test_xml_is_read_as_editors_save_it(data, form):
    name, xml = SAVED[form]
    assert read_one(data, xml) == [(name, (1, 2, 8, 9), PLAIN)]


def nested(depth: int) -> str:
    return voc_file(CAT, "<a>" * (depth - 1), "</a>" * (depth - 1))


def test_nesting_size_and_boxes_have_limits(data):
    assert read_one(data, nested(32))
    assert "a.xml:4: it is nested more than 32 deep" in refusal(data, nested(33))
    assert len(read_one(data, voc_file(CAT * 4096))) == 4096
    assert "a.jpg over the limit of 4096 boxes" in refusal(data, voc_file(CAT * 4097))
    assert "16.0 MB" in refusal(data, voc_file(CAT, " " * 16_000_000))


@pytest.mark.parametrize(
    "declarations",
    [
        '<!ENTITY a "cat">',
        '<!ENTITY b "cat"><!ENTITY a "&b;&b;&b;&b;">',
        '<!ENTITY a SYSTEM "name.txt">',
        '<!ENTITY % a SYSTEM "name.txt"> %a;',
    ],
)
def test_no_entity_may_be_declared(data, declarations):
    data.write("name.txt", "cat")
    xml = f"<!DOCTYPE annotation [{declarations}]>" + voc_file(voc_object("&a;", (1, 2, 8, 9)))
    assert "a.xml:1: it declares an entity" in refusal(data, xml)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("", "a.xml is empty"),
        (voc_file(CAT)[:-20], "a.xml:3: it is not valid XML"),
        (voc_file(voc_object("cat", (1, "2px", 8, 9))), 'a.xml:3: <ymin> is "2px"'),
        (voc_file(voc_object("cat", (1, "nan", 8, 9))), 'a.xml:3: <ymin> is "nan"'),
        (voc_file(voc_object("", (1, 2, 8, 9))), "a.xml:3: the object has no <name>"),
        (voc_file(voc_object("cat", (1, 2, 8, 9), bndbox((1, 1, 2, 2)))), "a second <xmin>"),
        ('<!DOCTYPE annotation SYSTEM "voc.dtd">' + voc_file(voc_object("&c;", (1, 2, 8, 9))), "entity &c;"),
        ("<annotations><image/></annotations>", "export it as Pascal VOC"),
        (voc_file(), "has no boxes"),
    ],
)
def test_bad_xml_is_refused_with_its_place(data, xml, message):
    assert message in refusal(data, xml)


# ---- Boxes and pixels ----


def white_box(image: np.ndarray) -> tuple | None:
    rows, columns = np.nonzero(image.min(-1) > 127)
    return (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else None


def marked(size: tuple, box: tuple) -> Image.Image:
    image = Image.new("RGB", size, (0, 0, 90))
    image.paste("white", box)
    return image


@pytest.mark.parametrize("tool", ["heeds", "heeds, stating no size", "ignores", "ignores, and we are told"])
def test_boxes_stay_on_their_objects_under_every_exif_orientation(data, tool):
    stored = marked((40, 20), (4, 2, 16, 8))
    # Without being told, a tool that ignores the tag shows only where the image lies on its side.
    for orientation in (1, 5, 6, 7, 8) if tool == "ignores" else range(1, 9):
        path = data.root / f"{orientation}.jpg"
        stored.save(path, exif=exif_of(orientation), quality=98)
        seen = ImageOps.exif_transpose(Image.open(path)) if "heeds" in tool else stored
        size = (0, 0) if "no size" in tool else seen.size
        data.write(f"{orientation}.xml", voc_file(voc_object("mark", white_box(np.asarray(seen))), size=size))
    frame = "stored" if "told" in tool else "auto"
    [batch] = data.batches("val", 1, **DETECT, data_val=".", data_size=40, data_box_frame=frame)
    assert data.messages == "" and len(batch["image"]) >= 5
    for image, words in zip(batch["image"], batch["scene"].view(np.int32), strict=True):
        [(*box, _, _)] = objects_of(words)
        assert np.array(box) * 40 / np.tile(words[:2], 2) == pytest.approx(white_box(image), abs=1)


def test_check_names_a_wrong_size_and_boxes_beyond_the_image(data):
    data.add("a.jpg", "b.jpg")
    data.write("a.xml", voc_file(CAT, size=(24, 20)))
    data.write("b.xml", voc_file(CAT, voc_object("cat", (20, 1, 30, 5)), size=(12, 10)))
    data.drive("check", data.root.parent / "picture.png", **DETECT)
    assert data.messages.count("a.jpg is not of the size") == 1
    assert data.messages.count("b.jpg has boxes that lie outside it") == 1


def test_boxes_stay_on_their_objects_under_augmentation_at_every_size(data):
    marked((400, 300), (10, 150, 170, 280)).save(data.root / "a.jpg", quality=98)
    data.write("a.xml", voc_file(voc_object("mark", (10, 150, 170, 280))))
    settings = DETECT | {
        "data_size": [32, 64],
        "augment_sizes": [24, 32, 48],
        "data_batch": 8,
        "data_accumulate": 2,
    }
    batches = data.batches("train", 24, **settings, augment_shift=0.3, augment_flip_vertical=0.5)
    sizes = [batch["image"].shape[1:3] for batch in batches]
    assert set(sizes) == {(24, 48), (32, 64), (48, 96)} and sizes[::2] == sizes[1::2]
    boxes = []
    for batch in batches:
        for image, words, target in zip(
            batch["image"], batch["scene"].view(np.int32), batch["target"], strict=True
        ):
            boxes.append(next((tuple(box) for *box, _, _ in objects_of(words)), None))
            if boxes[-1] is None:
                assert white_box(image) is None and target.max() == 0
                continue
            left, top, right, bottom = boxes[-1]
            if min(right - left, bottom - top) > 2:
                assert boxes[-1] == pytest.approx(white_box(image), abs=1.01)
            assert target[int((top + bottom) / 8), int((left + right) / 8), 0] == 1
    assert len(set(boxes)) > 80


def test_a_crowd_is_neither_centre_nor_background(data):
    data.add("a.jpg", image=Image.new("RGB", (32, 32)))
    crowd = voc_object("cat", (16, 16, 32, 32), element("iscrowd", 1))
    data.write("a.xml", voc_file(crowd, voc_object("dog", (16, 16, 24, 24), element("difficult", "true"))))
    [batch] = data.batches("val", 1, **DETECT, data_val=".", data_size=32)
    cat, dog = np.moveaxis(batch["target"][0, ..., :2], -1, 0)
    assert (cat[4:, 4:] == -1).all() and np.count_nonzero(cat) == 16
    assert dog[5, 5] == 1 and dog.min() == 0 and batch["census"].tolist() == [[1, 1]]
