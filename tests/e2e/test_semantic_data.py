"""Masks of classes as people have them, and whether they stay on their images."""

import numpy as np
import pytest
from loader_driver import Data, exif_of, photo
from PIL import Image, ImageOps

SEMANTIC = {
    "run_task": "semantic",
    "data_train": ".",
    "data_size": [20, 30],
    "data_batch": 1,
    "augment_enabled": False,
}
CLASSES = np.repeat(np.repeat(np.uint8([[0, 1, 2], [2, 0, 1]]), 10, 0), 10, 1)
COLOURS = np.uint8([(0, 0, 0), (128, 64, 128), (250, 170, 30)])
VOID = 255


def grey(*values: int) -> Image.Image:
    return Image.fromarray(np.uint8(values)[CLASSES])


def with_palette(values=(0, 1, 2), colours=COLOURS) -> Image.Image:
    mask = grey(*values)
    palette = np.zeros((256, 3), np.uint8)
    palette[list(values)] = colours
    mask.putpalette(palette.tobytes())
    return mask


def add_pair(data: Data, mask: Image.Image, image_name="images/a.jpg", mask_name="masks/a.png") -> None:
    data.add(image_name, image=photo(30, 20))
    data.add(mask_name, image=mask)


def read(data: Data, **settings) -> tuple[list[str], list[int]]:
    """The classes, and what has become of the three areas of CLASSES."""
    (batch,) = data.batches("train", 1, **SEMANTIC | settings)
    areas = batch["truth"][0, 5, 5::10]
    assert (batch["truth"][0] == areas[CLASSES]).mean() > 0.98
    return data.index(**SEMANTIC | settings)["classes"], areas.tolist()


# ---- Layouts ----


@pytest.mark.parametrize(
    ("image", "mask", "settings"),
    [
        ("train/images/a.jpg", "train/masks/a.png", {"data_train": "train"}),
        ("train/images/a.jpg", "train/masks/a.png", {"data_train": "train/images"}),
        ("Images/x/a.jpg", "Labels/x/a_mask.png", {}),
        ("images/a.jpg", "masks/a.jpg.png", {}),
        ("images/image_7.png", "masks/mask_7.png", {}),
        ("images/training/a.jpg", "annotations/training/a.png", {"data_train": "images/training"}),
        ("img_dir/train/a.jpg", "ann_dir/train/a.png", {"data_train": "img_dir/train"}),
        ("train_images/a.jpg", "train_masks/a.png", {"data_train": "train_images"}),
        ("train/a.png", "train_labels/a_L.png", {"data_train": "train"}),
        ("train/a.png", "trainannot/a.png", {"data_train": "train"}),
        ("a.jpg", "a_mask.png", {}),
        ("a.jpg", "a.png", {}),
        ("7_sat.jpg", "7_mask.png", {}),
        ("a.jpg", "masks/a.png", {}),
        ("images/\u00e4.jpg", "masks/a\u0308.png", {}),
        (
            "photos/a.jpg",
            "truth/a-x.png",
            {"data_train": "photos", "data_masks": "truth", "data_mask_suffix": "-x"},
        ),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", {"data_train": "ImageSets/Segmentation/train.txt"}),
    ],
)
def test_images_find_their_masks(data, image, mask, settings):
    add_pair(data, grey(0, 1, 2), image, mask)
    data.write("ImageSets/Segmentation/train.txt", "a\r\n")
    assert read(data, data_classes=["x", "y", "z"], **settings) == (["x", "y", "z"], [0, 1, 2])
    assert len(data.index(**SEMANTIC | settings)["train"]) == 1 and "left out" not in data.messages


def test_cityscapes_has_its_19_classes(data):
    stem = "train/ulm/ulm_000000_000019"
    add_pair(
        data, grey(7, 26, 4), f"leftImg8bit/{stem}_leftImg8bit.png", f"gtFine/{stem}_gtFine_labelIds.png"
    )
    data.add(f"gtFine/{stem}_gtFine_color.png", f"gtFine/{stem}_gtFine_instanceIds.png")
    names, areas = read(data, data_train="leftImg8bit/train")
    assert (len(names), names[0], names[13], areas, data.messages) == (19, "road", "car", [0, 13, VOID], "")


def test_single_files_are_named(data):
    add_pair(data, grey(0, 1, 2))
    data.add("images/b.jpg", "masks/c.png")
    assert len(data.index(**SEMANTIC)["train"]) == 1
    assert "have no mask (1); the first is b.jpg" in data.messages
    assert "have no image (1); the first is c.png" in data.messages


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (["images/a.jpg"], "set data.masks"),
        (["images/a.jpg", "masks/a-x.png"], "data.mask_suffix"),
        (
            ["images/train/a.jpg", "images/val/b.jpg", "masks/train/a.png", "masks/val/b.png"],
            "several splits",
        ),
        ([], "holds no images"),
    ],
)
def test_layouts_that_are_refused(data, files, complaint):
    data.add(*files)
    assert complaint in data.refusal(**SEMANTIC)


# ---- What the values mean ----


@pytest.mark.parametrize(
    ("mask", "settings", "names", "areas"),
    [
        (grey(0, 3, VOID), {}, ["0", "1", "2", "3"], [0, 3, VOID]),
        (grey(0, 255, 0), {}, ["0", "255"], [0, 1, 0]),
        (grey(0, 255, 0).convert("1"), {}, ["0", "255"], [0, 1, 0]),
        (grey(0, 128, 255), {}, ["0", "128", "255"], [0, 1, 2]),
        (grey(0, 128, 255), {"data_ignore_label": 255}, ["0", "128"], [0, 1, VOID]),
        (grey(0, 1, 255), {"data_ignore_label": "none"}, ["0", "1", "255"], [0, 1, 2]),
        (grey(0, 1, 2), {"data_ignore_label": 0}, ["0", "1", "2"], [VOID, 1, 2]),
        (grey(0, 1, 2).convert("RGB"), {}, ["0", "1", "2"], [0, 1, 2]),
        (Image.fromarray(CLASSES.astype(np.uint16)), {}, ["0", "1", "2"], [0, 1, 2]),
        (with_palette((0, 2, VOID)), {}, ["0", "1", "2"], [0, 2, VOID]),
        (Image.fromarray(COLOURS[CLASSES]), {}, ["0", "#804080", "#faaa1e"], [0, 1, 2]),
        (grey(0, 255, 0), {"data_classes": ["sea", "ship"]}, ["sea", "ship"], [0, 1, 0]),
        (grey(0, 255, 0), {"data_classes": ["ship"]}, ["background", "ship"], [0, 1, 0]),
        (grey(0, 1, 255), {"data_classes": ["sea", "ship"]}, ["sea", "ship"], [0, 1, VOID]),
    ],
)
def test_classes_without_a_table(data, mask, settings, names, areas):
    add_pair(data, mask)
    assert read(data, **settings) == (names, areas)
    assert ("from the masks' values" in data.messages) == ("data_classes" not in settings)


CVAT = "# label:color_rgb:parts:actions\nsky:0,0,0::\nmain road:128,64,128::\n2nd:250,170,30::\n"
RGB_MASK = Image.fromarray(COLOURS[CLASSES])


@pytest.mark.parametrize(
    ("file", "contents", "mask"),
    [
        ("classes.txt", "\ufeffsky\r\nmain road\r\n2nd\r\n\r\n", grey(0, 1, 2)),
        ("classes.txt", "sky\nmain road\n2nd".encode("utf-16"), with_palette()),
        ("class_names.txt", "__ignore__\nsky\nmain road\n2nd\n", with_palette()),
        ("classes.txt", "10 sky\n5: main road\n255\t2nd\n", grey(10, 5, 255)),
        ("labelmap.txt", CVAT, RGB_MASK),
        ("labelmap.txt", CVAT, with_palette((7, 3, 5))),
        ("labelmap.txt", CVAT, grey(0, 1, 2)),
        ("label_colors.txt", "0 0 0\tsky\n128 64 128\tmain road\n250 170 30\t2nd\n", RGB_MASK),
        ("class_dict.csv", "name, b, g, r\nsky,0,0,0\nmain road,128,64,128\n2nd,30,170,250\n", RGB_MASK),
        ("classes.csv", "Colour;Class\n#000000;sky\n#804080;main road\n#FAAA1E;2nd\n", RGB_MASK),
        ("_classes.csv", "Pixel Value, Class\n0, sky\n2, main road\n1, 2nd\n", grey(0, 2, 1)),
    ],
)
def test_tables_of_classes(data, file, contents, mask):
    add_pair(data, mask, "train/images/a.jpg", "train/masks/a.png")
    data.write(file, contents)
    assert read(data, data_train="train") == (["sky", "main road", "2nd"], [0, 1, 2])


@pytest.mark.parametrize(
    ("file", "contents", "complaint"),
    [
        ("classes.txt", "a\n\nb\n", "classes.txt:3: an empty line"),
        ("classes.txt", "a\nb\na\n", 'classes.txt:3: the class "a" is named twice'),
        ("classes.txt", "1 a\nb\n", "classes.txt:2: write all lines alike"),
        ("labelmap.txt", "a:0,0.5,0::\n", "labelmap.txt:1: write all lines alike"),
        ("classes.txt", "1 a\n1 b\n", "both have the label 1"),
        ("classes.txt", "1 a\n256 b\n", "256 is no value"),
        ("classes.txt", "\n".join(f"c{k}" for k in range(256)), "more than 255 classes"),
        ("classes.txt", "\n", "names no class"),
        ("classes.csv", "0,a\n1,b\n", 'no column is headed "name"'),
        ("classes.csv", "name,r,g,b\na,0,0,\n", "classes.csv:2"),
    ],
)
def test_tables_that_are_refused(data, file, contents, complaint):
    add_pair(data, grey(0, 1, 1))
    data.write(file, contents)
    assert complaint in data.refusal(**SEMANTIC)


def blurred(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize((300, 200), Image.NEAREST).rotate(0.5, Image.BILINEAR)


def test_black_and_white_jpegs_are_two_classes(data):
    add_pair(data, blurred(np.uint8([0, 255, 0])[CLASSES]), mask_name="masks/a.jpg")
    assert read(data) == (["0", "255"], [0, 1, 0])


def test_other_noisy_masks_need_a_threshold(data):
    add_pair(data, blurred(COLOURS[CLASSES]), mask_name="masks/a.jpg")
    data.write("labelmap.txt", CVAT)
    assert "set data.mask_threshold" in data.refusal(**SEMANTIC)
    assert read(data, data_mask_threshold=128)[1] == [0, 1, 2]


# ---- The review ----


def test_a_value_of_no_class_is_named(data):
    for name in "abc":
        add_pair(data, grey(0, 1, 9 if name == "b" else 2), f"images/{name}.jpg", f"masks/{name}.png")
    said = data.review(**SEMANTIC, data_classes=["x", "y", "z"])
    assert "1 of 3 training masks hold values that are no class's" in said and "b.png; give 9 a class" in said
    assert "nothing can be learned" in data.review(**SEMANTIC, data_classes=["x", "y"])


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        (grey(0, 255, 0), "one and the same class"),
        (grey(255, 255, 255), "nothing but ignored pixels"),
        (Image.merge("LA", [grey(0, 0, 0), grey(0, 255, 0)]), "drawn in their alpha"),
    ],
)
def test_masks_that_teach_nothing_are_refused(data, mask, complaint):
    add_pair(data, mask)
    said = data.review(**SEMANTIC, data_classes=["x", "y", "z"])
    assert complaint in said and "nothing can be learned" in said


def test_palettes_that_disagree_draw_a_notice(data):
    add_pair(data, with_palette())
    add_pair(data, with_palette(colours=COLOURS[::-1]), "images/b.jpg", "masks/b.png")
    assert "b.png gives one another colour" in data.review(**SEMANTIC)


# ---- Geometry ----


@pytest.mark.parametrize("short_side", [0, 50])
def test_masks_stay_on_their_images_whatever_is_drawn(data, short_side):
    classes = np.random.default_rng(0).integers(3, size=(5, 7), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    data.add("images/a.png", image=Image.fromarray(np.uint8(255 * np.eye(3))[classes]))
    data.add("masks/a.png", image=Image.fromarray(classes[::2, ::2]))
    more = {
        "augment_enabled": True,
        "augment_scale": [0.4, 2],
        "augment_flip": 0.5,
        "augment_flip_vertical": 0.5,
    }
    batches = data.batches("train", 30, **SEMANTIC | more | {"data_size": 48, "data_short_side": short_side})
    images, truth = (np.concatenate([batch[name] for batch in batches]) for name in ("image", "truth"))
    assert (images[truth == VOID] == [124, 116, 104]).all() and 0 < (truth == VOID).mean() < 0.4
    pure = images.max(-1) > 200
    assert (images.argmax(-1) == truth)[pure].all() and pure.mean() > 0.5
    assert len({one.tobytes() for one in truth}) == len(truth)


def test_a_mask_turns_with_its_image(data):
    (data.root / "images").mkdir()
    photo(20, 30).save(data.root / "images/a.jpg", exif=exif_of(6))
    stored = grey(0, 1, 2).rotate(90, expand=True)
    assert ImageOps.exif_transpose(Image.open(data.root / "images/a.jpg")).size == (30, 20)
    for mask in (stored, grey(0, 1, 2)):
        data.add("masks/a.png", image=mask)
        assert read(data)[1] == [0, 1, 2]
