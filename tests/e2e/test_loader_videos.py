"""What the loader makes of videos and their masks."""

import numpy as np
import pytest
from loader_driver import Data, exif_of, photo
from PIL import Image
from videos import IGNORED, make_video, palette_image, save

SEGMENT = {
    "run_task": "segment",
    "data_train": ".",
    "data_size": [32, 64],
    "data_batch": 4,
    "data_frames": 4,
    "data_clip_overlap": 1,
}
PLAIN = SEGMENT | {"augment_enabled": False}
# By EXIF orientation, what makes the stored pixels of an upright image.
TO_STORED = dict(enumerate([None, *(Image.Transpose(number) for number in (0, 3, 1, 5, 2, 6, 4))], 1))


def clips(data: Data, count: int = 4, **settings) -> dict[str, np.ndarray]:
    batches = data.batches("train", count, **(SEGMENT | settings))
    assert not any(batch["bad"] for batch in batches), data.messages
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0] if name != "bad"}


def starts(data: Data, split: str = "train", **settings) -> list[tuple[str, int]]:
    return [
        (name.rpartition("/")[0] or name, note[1]) for name, note in data.index(**(SEGMENT | settings))[split]
    ]


def add_numbered(data: Data, names: list[str], masked: list[str] | None = None) -> None:
    """Frame i is flat, of shade 10 i."""
    for place, name in enumerate(names):
        save(Image.new("RGB", (64, 32), (10 * place,) * 3), data.root / f"JPEGImages/v/{name}.png")
        if masked is None or name in masked:
            save(Image.new("L", (64, 32), 255), data.root / f"Annotations/v/{name}.png")


def corner(size=(32, 64)) -> np.ndarray:
    """A mask that no turn or mirror leaves as it is."""
    labels = np.zeros(size, np.uint8)
    labels[2 : size[0] // 2, 3 : size[1] // 4] = 1
    return labels


def lit(labels: np.ndarray) -> Image.Image:
    return Image.fromarray(255 * labels).convert("RGB")


def assert_masks_on_objects(batch: dict, least: float = 0.9) -> None:
    bright, truth = batch["image"].max(-1) > 127, batch["truth"] == 1
    assert (bright & truth).sum() > least * (bright | truth).sum() > 0


LISTS = {
    "2017": "bear\n",
    "2016": "".join(
        f"/JPEGImages/480p/bear/0000{i}.jpg /Annotations/480p/bear/0000{i}.png \n" for i in range(2)
    ),
    "typed": "\ufeff# mine\r\n\r\n  bear\\ \r\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_davis_lists(data, name):
    for video in ("bear", "boat"):
        make_video(data.root, f"480p/{video}", range(2))
        make_video(data.root, f"1080p/{video}", range(3))
    data.write("ImageSets/year/train.txt", LISTS[name])
    assert starts(data, data_train="ImageSets/year/train.txt") == [("bear", 0), ("bear", 1)]
    assert len(starts(data, data_train="ImageSets/year/train.txt", data_images="JPEGImages/1080p")) == 3


def test_mistakes_are_named(data):
    data.add("data/JPEGImages/bear/0.jpg")
    assert "holds no JPEGImages" in data.refusal(**SEGMENT)
    settings = SEGMENT | {"data_train": "data"}
    assert "data.masks" in data.refusal(**settings)
    data.add("data/Annotations/bear/other.png")
    assert "bear/00000.png for bear/00000.jpg" in data.refusal(**settings)
    data.add("data/Annotations/bear/0.png")
    assert "data.guidance" in data.refusal(**settings, data_guidance="Hints")
    data.write("data/train.txt", "bear\nbaer\n")
    assert 'names "baer"' in data.refusal(**settings | {"data_train": "data/train.txt"})
    data.add("data/JPEGImages/bear/0.png")
    assert "the same frame" in data.refusal(**settings)


def test_validation_clips_cover_a_video_and_held_out_videos_are_whole(data):
    for number in range(8):
        make_video(data.root, str(number), range(1 + number), (24, 24))
    by_length = [
        [start for name, start in starts(data, "val", data_val=".") if name == str(n)] for n in range(8)
    ]
    assert by_length == [[0]] * 4 + [[0, 3]] * 3 + [[0, 3, 6]]
    sides = [{name for name, _ in starts(data, split, data_val_fraction=0.5)} for split in ("train", "val")]
    assert all(sides) and not sides[0] & sides[1]


def test_only_clips_that_hold_a_mask_are_taken(data):
    add_numbered(data, [str(number) for number in range(20)], masked=["9"])
    assert [start for _, start in starts(data)] == [6, 7, 8, 9]
    assert [start for _, start in starts(data, "val", data_val=".")] == [0, 6, 9]


@pytest.mark.parametrize(
    "names",
    [
        "f5 f10 f15 f100 f205",
        "0008 0009 00010 00011 000100",
        "a_9_9 a_09_10 a_10_1 a_010_02 b_0",
        "0.05 0.1 0.15 2 10.0",
    ],
)
def test_frames_go_by_number_and_the_first_fills_a_short_clip(data, names):
    add_numbered(data, names.split())
    batch = clips(data, 8, **PLAIN)
    orders = {tuple(clip) for clip in batch["image"][:, :, 0, 0, 0] // 10}
    assert orders == {(0, 1, 2, 3), (1, 2, 3, 4), (2, 2, 3, 4), (3, 3, 3, 4), (4, 4, 4, 4)}


def test_masks_that_are_numbered_otherwise_than_their_frames_are_named(data):
    add_numbered(data, ["8", "9", "10"])
    for number in "89":
        (data.root / f"Annotations/v/{number}.png").rename(data.root / f"Annotations/v/0{number}.png")
    starts(data)
    assert "masks that have no frame of their name (2), such as v/08.png" in data.messages


def test_drawn_frames_differ_and_one_always_has_a_mask(data):
    add_numbered(data, [f"{number:05}" for number in range(20)], masked=["00006"])
    batch = clips(data, 12, augment_frame_span=7)
    numbers = batch["image"][:, :, 0, 0, 0].astype(int) // 10
    assert (np.diff(numbers) > 0).all() and (np.ptp(numbers, axis=1) < 7).all()
    assert (numbers == 6).any(1).all() and len({tuple(clip) for clip in numbers}) > 12
    assert (batch["truth"] == np.where(numbers == 6, 1, IGNORED)[..., None, None]).all()


def grey_palette(labels: np.ndarray) -> Image.Image:
    """As optimisers leave it: white comes first."""
    image = Image.fromarray(1 - labels)
    image.putpalette([255] * 3 + [0] * 3)
    return image


MASKS = {
    "palette": lambda labels: palette_image(2 * labels),
    "0 and 255": lambda labels: Image.fromarray(255 * labels),
    "0 and 1": Image.fromarray,
    "1 bit": lambda labels: Image.fromarray(labels > 0),
    "16 bits": lambda labels: Image.fromarray(labels.astype(np.uint16)),
    "colours": lambda labels: Image.fromarray(labels[..., None] * np.array([0, 0, 9], np.uint8)),
    "grey palette": grey_palette,
    "twice the size": lambda labels: Image.fromarray(labels.repeat(2, 0).repeat(2, 1)),
}


@pytest.mark.parametrize("kind", MASKS)
def test_kinds_of_mask(data, kind):
    data.add("JPEGImages/v/0.jpg", image=photo(64, 32))
    save(MASKS[kind](corner()), data.root / "Annotations/v/0.png")
    assert (clips(data, 1, **PLAIN)["truth"] == corner()).all()


@pytest.mark.parametrize(
    ("make", "label", "settings"),
    [
        (palette_image, 255, {}),
        (Image.fromarray, 255, {"data_ignore_label": 255}),
        (palette_image, 2, {"data_ignore_label": 2}),
    ],
)
def test_the_ignore_label(data, make, label, settings):
    labels = corner()
    labels[20:] = label
    data.add("JPEGImages/v/0.jpg", image=photo(64, 32))
    save(make(labels), data.root / "Annotations/v/0.png")
    assert (clips(data, 1, **PLAIN, **settings)["truth"] == np.where(labels > 1, IGNORED, labels)).all()


def test_a_mask_of_another_shape_is_a_bad_sample(data):
    make_video(data.root, "v", range(20))
    save(Image.new("L", (42, 42)), data.root / "Annotations/v/00000.png")
    data.batches("train", 5, **SEGMENT)
    assert "00000.png" in data.messages and "the mask is 42 x 42 and its image 60 x 42" in data.messages


@pytest.mark.parametrize("drawn_on", ["upright", "stored", "tagged"])
def test_masks_stay_on_their_objects_under_exif_orientation(data, drawn_on):
    for orientation, turn in TO_STORED.items():
        exif = exif_of(orientation)
        upright = lit(corner())
        stored = upright if turn is None else upright.transpose(turn)
        save(stored, data.root / f"JPEGImages/{orientation}/0.jpg", exif=exif, quality=95)
        mask = (upright if drawn_on == "upright" else stored).convert("L")
        tags = {"exif": exif} if drawn_on == "tagged" else {}
        save(mask, data.root / f"Annotations/{orientation}/0.png", **tags)
    for cache in ("off", "8MB"):
        batch = clips(
            data, **PLAIN, data_cache=cache, data_mask_frame="stored" if drawn_on == "stored" else "auto"
        )
        assert set(batch["sample"]) == set(range(8))
        assert (batch["truth"] == corner()).all()
        assert_masks_on_objects(batch)
    batch = clips(data, **PLAIN)
    assert (batch["truth"][batch["sample"] >= 4] == corner()).all(), "a quarter turn shows in the proportions"


def test_pixels_are_pillows_with_the_odd_pixel_of_padding_last(data):
    image = photo(111, 63)
    data.add("JPEGImages/v/0.png", image=image)
    save(Image.fromarray(corner((63, 111))), data.root / "Annotations/v/0.png")
    batch = clips(data, 1, **PLAIN | {"data_size": [21, 37]})
    padding = ((5, 6), (13, 14))
    expected = np.pad(image.resize((37, 21), Image.Resampling.BILINEAR), (*padding, (0, 0)))
    assert np.abs(batch["image"].astype(int) - expected).max() <= 1
    assert (batch["truth"] == np.pad(corner((63, 111))[1::3, 1::3], padding)).all()


def test_one_crop_and_flip_serve_a_clip_and_hold_its_object(data):
    labels = np.zeros((32, 200), np.uint8)
    labels[4:20, 150:170] = 1
    for number in range(4):
        data.add(f"JPEGImages/v/{number}.png", image=lit(labels))
        data.add(f"Annotations/v/{number}.png", f"Hints/v/{number}.png", image=lit(labels))
    batch = clips(
        data,
        8,
        augment_flip_vertical=0.5,
        augment_channel_gain=0.3,
        augment_channel_shuffle=1,
        data_guidance="Hints",
    )
    assert (batch["truth"].sum((2, 3)) == labels.sum()).all()
    assert (batch["image"] == batch["image"][:, :1]).all()
    assert len({clip.tobytes() for clip in batch["truth"]}) > 16
    assert (batch["guidance"][..., 0] == 255 * batch["truth"]).all()
    assert_masks_on_objects(batch, 0.999)


def test_a_still_moves_with_its_mask(data):
    labels = np.zeros((64, 64), np.uint8)
    labels[20:44, 16:40] = 1
    data.add("JPEGImages/still.png", "Annotations/still.png", image=lit(labels))
    batch = clips(data, data_size=64, data_frames=8, augment_flip=0)
    assert (batch["truth"][:, 0] == labels).all()
    distances = (batch["truth"] != labels).mean((0, 2, 3))
    assert 0 < distances[1] < distances[3] < distances[7]
    assert_masks_on_objects(batch, 0.95)
    assert (clips(data, 1, data_size=64, augment_flip=0, augment_motion=0)["truth"] == labels).all()
