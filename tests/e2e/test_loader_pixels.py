"""The loader's pixels against Pillow's: decoding, resizing and augmentation."""

import io
import json
import struct

import numpy as np
import pytest
from loader_driver import Data, bmp, decode, exif_of, photo, png_chunk
from PIL import Image, ImageEnhance, ImageOps

BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
WHOLE = {"augment_crop_area": [1, 1], "augment_crop_aspect": [1, 1], "augment_flip": 0}

# Format, mode, options.
KINDS = [
    *[("JPEG", "RGB", {"subsampling": subsampling}) for subsampling in (0, 1, 2)],
    ("JPEG", "RGB", {"progressive": True}),
    *[("JPEG", mode, {}) for mode in ("L", "CMYK")],
    *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("WEBP", "RGB", {"save_all": True, "append_images": [photo(37, 23, seed=9)]}),
    *[("TIFF", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA", "CMYK")],
    *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits")],
    *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
    *[("TIFF", mode, {}) for mode in ("I", "F")],
    ("GIF", "P", {"interlace": True}),
    ("GIF", "L", {"interlace": False, "save_all": True, "append_images": [photo(37, 23, seed=9)]}),
    *[("PPM", mode, {}) for mode in ("1", "L", "RGB")],
]


def tiled_floats() -> bytes:
    """A grey TIFF of 20 x 3 in two tiles, with values beyond 0 to 255."""
    tiles = np.linspace(-40, 400, 96, dtype="<f4").reshape(2, 3, 16).repeat([1, 1, 14], axis=1).tobytes()
    tags = {256: 20, 257: 3, 258: 32, 262: 1, 322: 16, 323: 16, 324: (8, 1032), 325: (1024, 1024), 339: 3}
    entries = [
        struct.pack("<HHIHH", tag, 3, np.size(value), *np.resize(value, 2)) for tag, value in tags.items()
    ]
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(tiles))
        + tiles
        + struct.pack("<H", len(tags))
        + b"".join(entries)
        + bytes(4)
    )


def small_frame() -> bytes:
    """A GIF whose frame lies within a larger, transparent image."""
    file = io.BytesIO()
    photo(5, 4).convert("P").save(file, "GIF", transparency=1, optimize=False)
    whole = file.getvalue().replace(b",\0\0\0\0\5\0\4\0", b",\2\0\1\0\5\0\4\0")
    return whole[:6] + struct.pack("<HH", 9, 7) + whole[10:]


PALETTE = bytes(range(64))
# What Pillow reads and does not write.
BY_HAND = {
    "bmp-top-down": bmp(24, 0, b"", bytes(range(40)), height=-2),
    "bmp-4-bits": bmp(4, 0, PALETTE, bytes(range(17, 97, 10))),
    "bmp-555": bmp(16, 0, b"", bytes(range(7, 247, 10))),
    "bmp-565": bmp(16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), bytes(range(7, 247, 10))),
    "bmp-rle8": bmp(8, 1, PALETTE, bytes([3, 5, 0, 3, 1, 2, 3, 0, 0, 0, 6, 9, 0, 1])),
    "bmp-rle4": bmp(4, 2, PALETTE, bytes([2, 0x5A, 0, 4, 0x12, 0x34, 0, 0, 6, 0x9C, 0, 1])),
    "tiff-tiled-floats": tiled_floats(),
    "gif-small-frame": small_frame(),
    "pbm-text": b"P1 # note\n3 2\n010\n1 1 0\n",
    "pgm-text": b"P2\n2 2 15\n0 5\n10 15\n",
    "ppm-text": b"P3 1 2 255 1 2 3\n#\n4 5 6\n",
    "ppm-16-bits": b"P6 2 1 65535\n" + bytes(range(10, 250, 20)),
}


def save(path, kind: str, mode: str, options: dict) -> None:
    image = photo(37, 23).convert(mode)
    if mode.endswith("A"):
        image.putalpha(photo(37, 23, seed=1).convert("L"))
    image.save(path, kind, **options)


def difference(ours: np.ndarray, theirs: Image.Image) -> np.ndarray:
    assert ours.shape == (theirs.height, theirs.width, 3)
    return np.abs(ours.astype(int) - np.asarray(theirs.convert("RGB")))


def two_classes(root, image: Image.Image, extension: str = "png") -> Data:
    data = Data(root)
    data.add(f"train/a/x.{extension}", f"train/b/x.{extension}", image=image)
    return data


@pytest.mark.parametrize(("kind", "mode", "options"), KINDS)
def test_formats_are_told_by_content_and_match_pillow(tmp_path, kind, mode, options):
    path = tmp_path / "image.JPEG"
    save(path, kind, mode, options)
    assert difference(decode(path), Image.open(path)).max() <= (mode == "CMYK")


@pytest.mark.parametrize("name", BY_HAND)
def test_rarer_layouts_match_pillow(tmp_path, name):
    (tmp_path / name).write_bytes(BY_HAND[name])
    assert difference(decode(tmp_path / name), Image.open(tmp_path / name)).max() == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation_is_applied(tmp_path, kind):
    for orientation in range(1, 9):
        photo(40, 20).save(tmp_path / "image", kind, exif=exif_of(orientation))
        with (tmp_path / "image").open("rb") as file:
            upright = ImageOps.exif_transpose(Image.open(file))
        assert difference(decode(tmp_path / "image"), upright).max() == 0, orientation


def test_a_png_may_give_its_orientation_after_its_pixels(tmp_path):
    chunk = png_chunk(b"eXIf", exif_of(6).tobytes().removeprefix(b"Exif\0\0"))
    photo(40, 20).save(tmp_path / "image.png")
    plain = (tmp_path / "image.png").read_bytes()
    (tmp_path / "image.png").write_bytes(plain[:-12] + chunk + plain[-12:])
    assert difference(decode(tmp_path / "image.png"), photo(40, 20).rotate(-90, expand=True)).max() == 0


def test_sixteen_bit_grey_is_scaled(tmp_path):
    grey = photo(37, 23).convert("L")
    for kind in ("PNG", "TIFF", "PPM"):
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "image", kind)
        assert difference(decode(tmp_path / "image"), grey).max() == 0, kind


def test_ycck_matches_pillow(tmp_path):
    """Adobe's marker alone says that the four channels are YCCK."""
    path = tmp_path / "image.jpg"
    save(path, "JPEG", "CMYK", {})
    as_cmyk = decode(path)
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"Adobe") + 11] = 2
    path.write_bytes(contents)
    assert difference(decode(path), Image.open(path)).max() <= 1
    assert np.abs(decode(path) - as_cmyk).mean() > 10


def test_a_jpeg_with_stray_bytes_or_no_end_marker_is_ordinary(tmp_path):
    photo(40, 30).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for contents in (whole[:-2], whole + b"trailer", whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)):
        (tmp_path / "odd.jpg").write_bytes(contents)
        assert np.array_equal(decode(tmp_path / "odd.jpg"), decode(tmp_path / "whole.jpg"))


def test_damaged_files_never_crash_and_halves_are_named(tmp_path):
    data = two_classes(tmp_path, photo(8, 8))
    random = np.random.default_rng(0)
    files = list(BY_HAND.values())
    for number, kind in enumerate(KINDS):
        save(tmp_path / "whole", *kind)
        files.append((tmp_path / "whole").read_bytes())
        data.write(f"train/a/half-{number}.png", files[-1][: len(files[-1]) // 2])
    for number, whole in enumerate(files * 10):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(2, min(len(whole), 200), 2)] = random.integers(0, 256, 2)
        data.write(f"train/b/{number}.png", damaged.tobytes())
    bad = json.loads(data.drive("check", ""))["bad"]
    assert sum("half-" in entry["path"] for entry in bad) == len(KINDS)


def validation_view(image: Image.Image, size: int, short: int, resample=BILINEAR) -> Image.Image:
    """torchvision's Resize(short) and CenterCrop(size)."""
    width, height = (side * short // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return image.resize((width, height), resample).crop((left, top, left + size, top + size))


@pytest.mark.parametrize("extent", [(500, 333), (61, 97), (20, 15), (64, 64), (1500, 70)])
def test_validation_matches_pillow(tmp_path, extent):
    image = photo(*extent)
    data = two_classes(tmp_path, image)
    (batch,) = data.batches("val", 1, data_val="train", data_size=56)
    assert difference(batch["image"][0], validation_view(image, 56, 64)).max() <= 1
    (plain,) = data.batches("train", 1, data_size=56, augment_enabled=False)
    assert np.array_equal(plain["image"][0], batch["image"][0])


@pytest.mark.parametrize("extent", [(500, 333), (61, 97), (20, 15), (64, 64), (1500, 70)])
def test_bicubic_matches_pillow(tmp_path, extent):
    """The order of the two passes matters where the first overshoots and is clipped."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 2, (*extent[::-1], 3), np.uint8) * 255)
    settings = {"data_val": "train", "data_size": 56, "data_interpolation": "bicubic"}
    (batch,) = two_classes(tmp_path, noise).batches("val", 1, **settings)
    width, height = (side * 64 // min(extent) for side in extent)
    height_first = noise.resize((noise.width, height), BICUBIC).resize((width, height), BICUBIC)
    assert difference(batch["image"][0], validation_view(height_first, 56, 64)).max() <= 2

    image = photo(*extent)
    (batch,) = two_classes(tmp_path, image).batches("val", 1, **settings)
    assert difference(batch["image"][0], validation_view(image, 56, 64, BICUBIC)).mean() < 0.3


def test_a_shrunken_decode_stays_close_to_a_full_one(tmp_path):
    data = two_classes(tmp_path, photo(1203, 901), "jpg")
    (batch,) = data.batches("val", 1, data_val="train", data_size=56)
    off = difference(batch["image"][0], validation_view(Image.open(tmp_path / "train/a/x.jpg"), 56, 64))
    assert off.mean() < 1
    assert off.max() <= 4


def test_flips_and_an_oblong_size(tmp_path):
    image = photo(50, 50)
    settings = WHOLE | {"augment_flip": 0.5, "augment_flip_vertical": 0.5, "data_size": [21, 30]}
    (batch,) = two_classes(tmp_path, image).batches("train", 1, **settings)
    resized = image.resize((30, 21), BILINEAR)
    views = [resized, ImageOps.mirror(resized), ImageOps.flip(resized), resized.rotate(180)]
    matches = np.array([[difference(row, view).max() <= 1 for view in views] for row in batch["image"]])
    assert matches.any(axis=1).all()
    assert matches.any(axis=0).all()


def test_crops_vary_in_area_aspect_and_place(tmp_path):
    ramp = np.zeros((256, 256, 3), np.uint8)
    ramp[..., 0], ramp[..., 1] = np.meshgrid(np.arange(256), np.arange(256))
    data = two_classes(tmp_path, Image.fromarray(ramp))
    rows = np.concatenate([b["image"] for b in data.batches("train", 8, data_size=64, augment_flip=0)])
    width, height = (np.ptp(rows[..., channel], axis=(1, 2)) / 63 * 64 for channel in (0, 1))
    area, aspect = width * height / 256**2, width / height
    assert 0.07 < area.min() < 0.12
    assert 0.85 < area.max() < 1.01
    assert 0.72 < aspect.min() < 0.8
    assert 1.25 < aspect.max() < 1.38
    assert len({row.tobytes() for row in rows}) == len(rows)


@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_colour_jitter_matches_pillow(tmp_path, name, enhancer):
    image = photo(40, 40)
    (batch,) = two_classes(tmp_path, image).batches(
        "train", 1, data_size=40, **WHOLE, **{f"augment_{name}": 0.4}
    )
    factors = np.linspace(0.6, 1.4, 401)
    views = np.array([np.asarray(enhancer(image).enhance(factor)) for factor in factors]).astype(np.int16)
    worst = np.array([np.abs(views - row).max(axis=(1, 2, 3)) for row in batch["image"]])
    assert worst.min(axis=1).max() <= 1
    assert np.ptp(factors[worst.argmin(axis=1)]) > 0.5


def test_lighting_has_the_variance_of_its_components(tmp_path):
    (batch,) = two_classes(tmp_path, photo(8, 8)).batches("train", 1, data_batch=2000, augment_lighting=0.1)
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(batch["shift"].T)))
    np.testing.assert_allclose(deviations, [0.00045, 0.00188, 0.02175], rtol=0.06)


def test_crops_follow_seed_epoch_and_sample_and_not_the_threads(data):
    data.add(*(f"train/{number % 2}/{number}.png" for number in range(8)), image=photo(200, 200))

    def crops(**settings) -> list[bytes]:
        epochs = data.batches("train", 2, data_batch=8, **settings)
        return [row.tobytes() for epoch in epochs for row in epoch["image"]]

    first = crops(data_threads=1)
    assert crops(data_threads=4) == first
    assert len({*first, *crops(run_seed=1)}) == 2 * 2 * 8


def test_threads_cache_and_reader_change_no_batch(data):
    for number in range(12):
        data.add(f"train/{number % 2}/{number}.jpg", image=photo(30 + 47 * number, 400 - 31 * number, number))
    corrupt = bytearray((data.root / "train/1/5.jpg").read_bytes())
    corrupt[2000:2002] = b"\xff\xd3"
    data.write("train/1/corrupt.jpg", bytes(corrupt))
    data.write("train/1/half.jpg", bytes(corrupt[:1900]))
    plain = data.drive("train", 12, data_batch=7)
    for change in (
        {"data_threads": 4},
        {"data_cache": "1GB"},
        {"data_cache": "30kB"},
        {"data_reader": "pread"},
    ):
        assert data.drive("train", 12, data_batch=7, **change) == plain, change
    assert data.drive("train", 12, data_batch=7, run_seed=1) != plain
