"""Data that reads and means something else: what is said of it, and what the keys make of it."""

import io
import json
import re

import numpy as np
import pytest
from detection import coco_file, voc_file, voc_object
from loader_driver import Data, photo
from PIL import Image, ImageDraw, ImageFilter
from videos import palette_image, save

REFUSED = "nothing can be learned"


def disc(number: int) -> Image.Image:
    image = Image.new("L", (64, 32))
    ImageDraw.Draw(image).ellipse((5 + number, 4, 27 + number, 26), fill=255)
    return image


def add_classes(data: Data, make, count: int = 8) -> None:
    for number in range(count):
        data.add(f"train/{'ab'[number % 2]}/{number:03}.png", image=make(number))


def ten_bits(number: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(number).integers(0, 1024, (16, 16), np.uint16))


def ink(number: int) -> Image.Image:
    return Image.merge("LA", [Image.new("L", (64, 32)), disc(number)])


# ---- A launch, and a check ----


def test_a_doubt_is_told_once_and_a_key_settles_it(new_run, data):
    add_classes(data, ten_bits, count=40)
    run = new_run(
        settings={"data.train": data.root / "train", "data.val": data.root / "train", "run.steps": 1}
    )
    said = run.train().stderr
    assert re.search(r"32 of 32 sampled training images .* \S+/a/000.png; .*pixel_range = \[0, 1023]", said)
    assert said.count("pixel_range") == 1
    assert "40 of 40 training images" in run.command("check").stderr
    assert "sampled validation images" in run.command("eval").stderr
    assert (
        "20 of 20 input images"
        in run.command("predict", data.root / "train/a", "--out", data.root / "out").stderr
    )
    assert "note" not in run.command("check", "--set", "data.pixel_range=0,1023").stderr


def test_data_with_nothing_to_learn_is_refused_before_anything_is_written(new_run, data):
    add_classes(data, ink)
    run = new_run(settings={"data.train": data.root / "train", "data.val": None, "run.steps": 1})
    for done in (run.train(expect=2), run.command("check", expect=2)):
        assert REFUSED in done.stderr and "8 of 8 training images are drawn in their alpha" in done.stderr
        assert 'data.background = "white"' in done.stderr
    assert not run.folder.exists()
    assert "alpha" not in run.train("--set", "data.background=white").stderr


def test_a_bench_takes_data_with_nothing_to_learn(new_run, data):
    add_classes(data, lambda _: photo(16, 16))
    run = new_run(settings={"data.train": data.root / "train", "data.val": None})
    assert REFUSED in run.train(expect=2).stderr
    assert run.command("bench").stderr == ""


def test_a_divergence_points_back_at_a_doubt(new_run, data):
    add_classes(data, ten_bits)
    run = new_run(settings={"data.train": data.root / "train", "data.val": None, "optimizer.lr": 1e30})
    error = run.train(expect=1).stderr.splitlines()[-1]
    assert re.search(r"not finite .* 8 of 8 training images .*pixel_range .* lower optimizer.lr", error)
    error = run.train("--fresh", "--set", "data.pixel_range=0,1023", expect=1).stderr.splitlines()[-1]
    assert "untouched. Lower optimizer.lr" in error


def test_a_few_samples_alone_refuse_nothing(new_run, data):
    add_classes(data, lambda number: photo(16, 16) if number == 0 else Image.new("L", (16, 16)), count=100)
    run = new_run(settings={"data.train": data.root / "train", "data.val": None, "run.steps": 1})
    assert "99 of 100 training images decode to one and the same colour" in run.train().stderr


def test_the_threads_change_no_word(data):
    add_classes(data, lambda number: (ten_bits, ink, disc)[number % 3](number // 3), count=60)
    assert data.review(data_threads=1) == data.review(data_threads=4)
    assert len(data.messages.splitlines()) == 3


# ---- Labels ----


def test_classes_that_decode_alike(data):
    add_classes(data, lambda number: photo(16, 16, number))
    assert data.review() == ""
    add_classes(data, lambda number: photo(16, 16, max(1, number)))
    assert data.review().startswith("2 of 8 training images decode exactly like one that has another label")
    add_classes(data, lambda number: photo(16, 16, number // 2))
    assert REFUSED in data.review()


@pytest.mark.parametrize(
    ("task", "cells"), [("multilabel", "1,1"), ("multilabel", "0,0"), ("classify", "1,0")]
)
def test_labels_that_never_vary_are_refused(data, task, cells):
    for number in range(4):
        data.add(f"{number}.png", image=photo(16, 16, number))
    data.write("train.csv", "path,cat,dog\n" + "".join(f"{number}.png,{cells}\n" for number in range(4)))
    said = data.review(run_task=task, data_train="train.csv")
    assert REFUSED in said and "4 of 4 training samples have the same labels" in said


def test_blank_pictures_are_refused_for_a_codec_too(data):
    add_classes(data, lambda number: Image.new("RGB", (64 + number, 64), "red"))
    assert REFUSED in data.review(run_task="compress", data_size=64)


# ---- Boxes ----

DETECT = {"run_task": "detect", "model_depth": 1, "data_train": "train.json", "data_size": 32}
SIDES = np.array([400, 250] * 2)
BOXES = np.array([[150 + 10 * number, 90 + 5 * number, 150, 100] for number in range(8)])


def add_boxes(data: Data, boxes: np.ndarray = BOXES, more=lambda number: {}) -> None:
    data.add(*(f"{number}.jpg" for number in range(8)), image=photo(*SIDES[:2].tolist()))
    entries = {f"{number}.jpg": {"bbox": box} | more(number) for number, box in enumerate(boxes.tolist())}
    data.write("train.json", coco_file(entries))


def targets(data: Data, **settings) -> np.ndarray:
    return data.batches("train", 1, **DETECT | {"data_batch": 8} | settings)[0]["target"]


CORNERS = np.hstack([BOXES[:, :2], BOXES[:, :2] + BOXES[:, 2:]])
CENTRES = np.hstack([BOXES[:, :2] + BOXES[:, 2:] / 2, BOXES[:, 2:]])


@pytest.mark.parametrize(
    ("boxes", "symptom", "refused", "keys"),
    [
        (BOXES / SIDES, "fractions", True, {"data_box_unit": "fractions"}),
        (CENTRES / SIDES, "fractions", True, {"data_box_unit": "fractions", "data_box_format": "cxcywh"}),
        (100 * BOXES / SIDES, "percentages", False, {"data_box_unit": "percent"}),
        (CORNERS, "clipped", False, {"data_box_format": "xyxy"}),
        (CENTRES, "clipped", False, {"data_box_format": "cxcywh"}),
    ],
)
def test_boxes_in_another_unit_or_format(data, boxes, symptom, refused, keys):
    add_boxes(data)
    assert data.review(**DETECT) == ""
    wanted = targets(data)
    add_boxes(data, boxes)
    said = data.review(**DETECT)
    assert symptom in said and (REFUSED in said) == refused
    assert all(key.replace("_", ".", 1) in said for key in keys)
    assert data.review(**DETECT | keys) == ""
    np.testing.assert_allclose(targets(data, **keys), wanted, atol=1e-4)


def test_fractions_in_xml(data):
    data.add("a.jpg")
    data.write("a.xml", voc_file(voc_object("cat", (0.1, 0.2, 0.6, 0.9)), size=(1, 1)))
    assert REFUSED in data.review(**DETECT | {"data_train": "."})
    assert data.review(**DETECT | {"data_train": ".", "data_box_unit": "fractions"}) == ""


def test_crowds_and_difficult_boxes(data):
    add_boxes(data)
    wanted = targets(data)
    add_boxes(data, more=lambda _: {"iscrowd": 1})
    assert "8 of 8 training boxes are marked iscrowd" in data.review(**DETECT)
    assert REFUSED in data.review(**DETECT, data_box_flags="heed")
    assert data.review(**DETECT, data_box_flags="ignore") == ""
    assert (targets(data, data_box_flags="ignore") == wanted).all()
    for flag in ("iscrowd", "ignore"):
        add_boxes(data, more=lambda number, flag=flag: {flag: number > 1})
        assert data.review(**DETECT).startswith("6 of 8 training boxes are marked")
        assert data.review(**DETECT, data_box_flags="heed") == ""


def test_boxes_that_are_too_small_or_elsewhere(data):
    add_boxes(data, BOXES * [1, 1, 0.05, 0.05])
    assert "8 of 8 training boxes are less than a pixel" in data.review(**DETECT)
    assert data.review(**DETECT | {"data_size": 64}) == ""
    add_boxes(data, BOXES * 4)
    assert "wholly outside" in data.review(**DETECT) and REFUSED in data.messages


def test_a_split_that_leaves_one_side_no_box(data):
    add_boxes(data)
    split = DETECT | {"data_val_fraction": 0.5}
    index = data.index(**split)
    for side in ("train", "val"):
        coco = json.loads(coco_file({f"{number}.jpg": {"bbox": [9, 9, 150, 150]} for number in range(8)}))
        coco["annotations"] = [one for one in coco["annotations"] if one["image_id"] in dict(index[side])]
        data.write("train.json", json.dumps(coco))
        assert "images have no box" in data.review(**split)
        assert (REFUSED in data.messages) == (side == "val")


# ---- Masks ----

SEGMENT = {"run_task": "segment", "data_train": ".", "data_size": [32, 64], "data_frames": 4, "data_batch": 4}


def add_masks(data: Data, paint, kind: str = "png") -> None:
    """`paint` gets a mask as booleans, and its number."""
    for number in range(4):
        save(photo(64, 32, number), data.root / f"JPEGImages/v/{number}.jpg")
        painted = paint(np.asarray(disc(number)) > 0, number)
        image = Image.fromarray(painted.astype(np.uint8)) if isinstance(painted, np.ndarray) else painted
        save(image, data.root / f"Annotations/v/{number}.png", format=kind)


def truths(data: Data, **settings) -> np.ndarray:
    return data.batches("train", 1, **SEGMENT | settings)[0]["truth"]


def speckled(mask: np.ndarray, number: int) -> np.ndarray:
    noise = np.random.default_rng(number).integers(0, 4, mask.shape)
    return np.where(mask, 255 - noise, noise)


def through_jpeg(mask: np.ndarray, _) -> Image.Image:
    file = io.BytesIO()
    Image.fromarray(mask).convert("L").save(file, "JPEG", quality=90)
    return Image.open(file)


def with_another(mask: np.ndarray, label: int) -> np.ndarray:
    labels = label * mask.astype(np.uint8)
    labels[8:20, 50:60] = 7
    return labels


VIOLET, OCHRE = (60, 16, 152), (226, 169, 41)
MASKS = {
    "speckled": (speckled, True, "mask_threshold = 128"),
    "jpeg": (through_jpeg, True, "mask_threshold = 128"),
    "on-a-colour": (
        lambda mask, _: np.where(mask[..., None], OCHRE, VIOLET),
        True,
        'mask_background = "#3c1098"',
    ),
    "black-on-white": (lambda mask, _: 255 * ~mask, False, "mask_background = 255"),
    "counted-from-1": (lambda mask, _: palette_image(1 + mask), True, "mask_background = 1"),
    "index-255": (lambda mask, _: palette_image(255 * mask), True, "mask_objects = [255]"),
}


@pytest.mark.parametrize("name", MASKS)
def test_the_advice_on_masks_gives_the_true_ones(data, name):
    paint, refused, advice = MASKS[name]
    add_masks(data, lambda mask, _: 255 * mask)
    assert data.review(**SEGMENT) == ""
    wanted = truths(data)
    add_masks(data, paint)
    said = data.review(**SEGMENT)
    assert "4 of 4 training masks" in said and f"set data.{advice}" in said and (REFUSED in said) == refused
    key, value = advice.split(" = ")
    setting = {f"data_{key}": json.loads(value)}
    assert data.review(**SEGMENT | setting) == ""
    assert (truths(data, **setting) == wanted).all()


def test_several_classes_become_one_with_a_word_or_are_chosen(data):
    add_masks(data, lambda mask, _: mask)
    wanted = truths(data)
    for paint, chosen, count in [
        (lambda mask, _: palette_image(with_another(mask, 3)), [3], 4),
        (lambda mask, _: palette_image(with_another(mask, 1)).convert("RGB"), "#800000", 4),
        (lambda mask, number: (1 + number // 3) * mask, [1, 2], 1),
    ]:
        add_masks(data, paint)
        assert data.review(**SEGMENT).startswith(f"{count} of 4 training masks bring further labels")
        assert data.review(**SEGMENT, data_mask_objects="all") == ""
        assert (truths(data, data_mask_objects="all") == truths(data)).all()
        assert (truths(data, data_mask_objects=chosen) == wanted).all()
    assert "from 0 to 255" in data.refusal(**SEGMENT, data_mask_objects=[256])
    assert "from 0 to 255" in data.refusal(**SEGMENT, data_mask_background="violet")


def test_soft_edges_alpha_and_empty_masks(data):
    add_masks(data, lambda _, number: disc(number).filter(ImageFilter.GaussianBlur(1)))
    assert data.review(**SEGMENT).startswith("4 of 4 training masks have soft edges")
    assert data.review(**SEGMENT, data_mask_threshold=1) == ""
    add_masks(data, lambda _, number: ink(number))
    assert "drawn in their alpha" in data.review(**SEGMENT) and REFUSED in data.messages
    add_masks(data, lambda mask, number: mask * (number == 3))
    assert data.review(**SEGMENT) == ""


def test_guidance_that_the_keys_wipe_out(data):
    add_masks(data, lambda mask, _: 255 * mask)
    (data.root / "Annotations").rename(data.root / "Hints")
    add_masks(data, lambda mask, _: mask)
    guided = SEGMENT | {"data_guidance": "Hints"}
    assert data.review(**guided) == ""
    assert data.review(**guided, data_mask_objects=[1]).startswith("4 of 4 training guidance masks")
    assert data.review(**guided, data_mask_objects=[1, 255]) == ""


def test_small_labels_survive_in_a_16_bit_tiff(data):
    add_masks(data, lambda mask, _: mask)
    wanted = truths(data)
    add_masks(data, lambda mask, _: Image.fromarray(mask.astype(np.uint16)), "tiff")
    assert (truths(data, data_pixel_range=[0, 1023]) == wanted).all()


# ---- Clouds ----

CONTRAST = {"run_task": "contrast", "data_size": None, "data_points": 32, "data_batch": 4}
CONTRAST |= {"model_arch": "pointnet2", "points_centres": [8, 4, 2, 1], "points_neighbours": 2}


def add_scans(data: Data, columns: int, kind: str = "<f4", scale: float = 1, full: float = 255) -> None:
    for number in range(4):
        random = np.random.default_rng(number)
        rows = np.hstack(
            [scale * random.uniform(-1, 1, (602, 3)) * [2, 1, 0.1], full * random.random((602, columns - 3))]
        )
        data.write(f"train/{number}.bin", rows[: 600 + 2 * (columns == 7)].astype(kind).tobytes())


def offsets(data: Data, **settings) -> np.ndarray:
    return data.batches("train", 1, **CONTRAST | settings)[0]["query.offsets.0"]


@pytest.mark.parametrize(("columns", "full"), [(3, 0), (5, 255), (6, 255), (6, 1), (7, 255), (9, 255)])
def test_a_scan_with_other_columns(data, columns, full):
    add_scans(data, 4, full=full)
    assert data.review(**CONTRAST) == ""
    wanted = offsets(data)
    add_scans(data, columns, full=full)
    said = data.review(**CONTRAST)
    assert "4 of 4 training scans" in said and f"data.point_columns = {columns}," in said
    assert data.review(**CONTRAST, data_point_columns=columns) == ""
    assert columns == 7 or (offsets(data, data_point_columns=columns) == wanted).all()


@pytest.mark.parametrize("kind", ["<f8", ">f4"])
def test_a_scan_of_other_floats(data, kind):
    add_scans(data, 4, kind)
    assert "not to be 32-bit floats" in data.review(**CONTRAST)


@pytest.mark.parametrize("scale", [1000, 0.001])
def test_clouds_in_another_unit(data, scale):
    add_scans(data, 4, scale=scale)
    unit = float(re.search(r"4 of 4 training clouds .* data.unit = (\S+)", data.review(**CONTRAST))[1])
    assert unit == pytest.approx(2 * scale) and data.review(**CONTRAST, data_unit=unit) == ""


def test_clouds_that_cannot_be_told_apart(data):
    (data.root / "train").mkdir()
    for number in range(4):
        np.save(data.root / f"train/{number}.npy", np.eye(3))
    assert data.review(**CONTRAST).startswith("4 of 4 training clouds are exact copies")
    for number in range(4):
        np.save(data.root / f"train/{number}.npy", np.full((9, 3), number))
    assert REFUSED in data.review(**CONTRAST)
