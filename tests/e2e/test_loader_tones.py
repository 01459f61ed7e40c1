"""data.pixel_range and data.background, in every format that has deep samples or alpha."""

import io
import struct
import zlib

import numpy as np
import pytest
from loader_driver import Data, png_chunk
from PIL import Image

SIDE = 16
RAMP = np.linspace(0, 1, SIDE * SIDE * 3).reshape(SIDE, SIDE, 3)
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def png(samples: np.ndarray, interlaced: bool = False) -> bytes:
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[samples.shape[2]]
    stored = samples.astype(samples.dtype.newbyteorder(">"))
    passes = [stored[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [stored]
    rows = b"".join(b"\0" + row.tobytes() for rows in passes for row in rows)
    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8 * samples.itemsize, kind, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(rows))


def tiff(samples: np.ndarray, planar: bool = False, extra: int | None = None) -> bytes:
    """In two strips to a plane. An `extra` channel is 0: unknown, 1: premultiplied alpha, 2: alpha."""
    channels = samples.shape[2]
    planes = np.split(samples, channels if planar else 1, axis=2)
    strips = [half.tobytes() for plane in planes for half in np.split(plane, 2)]
    sizes = [len(strip) for strip in strips]
    tags = {256: [SIDE], 257: [SIDE], 258: [8 * samples.itemsize] * channels, 262: [2 if channels > 2 else 1]}
    tags |= {
        273: np.cumsum([8, *sizes[:-1]]),
        277: [channels],
        278: [SIDE // 2],
        279: sizes,
        284: [1 + planar],
    }
    tags |= {} if extra is None else {338: [extra]}
    tags[339] = [" uif".index(samples.dtype.kind)] * channels
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        entries += struct.pack("<HHII", tag, 4, len(values), values[0] if len(values) == 1 else 8 + len(body))
        body += np.array(values, "<u4").tobytes()
    return (
        b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


def pnm(samples: np.ndarray) -> bytes:
    return f"P6 {SIDE} {SIDE} 65535\n".encode() + samples.astype(">u2").tobytes()


def bmp(rgba: np.ndarray) -> bytes:
    header = struct.pack(
        "<IiiHHI20x4I", 56, SIDE, -SIDE, 1, 32, 3, *(0xFF << shift for shift in (0, 8, 16, 24))
    )
    return b"BM" + struct.pack("<III", 0, 0, 70) + header + rgba.tobytes()


def pillow(pixels: np.ndarray | Image.Image, kind: str, **options) -> bytes:
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def seen(data: Data, contents: bytes, **settings) -> np.ndarray:
    """What the network gets."""
    for name in "ab":
        data.write(f"train/{name}/0.png", contents)
    plain = {"augment_enabled": False, "data_crop_fraction": 1, "data_batch": 2}
    return data.batches("train", 1, **plain | settings)[0]["image"][0].astype(int)


DEEP = {
    "png-grey": (png, np.uint16, 1, (0, 1023)),
    "png-rgb": (png, np.uint16, 3, (0, 4095)),
    "png-interlaced": (lambda samples: png(samples, interlaced=True), np.uint16, 3, (7000, 9000)),
    "png-8-bits": (png, np.uint8, 3, (0, 15)),
    "pnm": (pnm, np.uint16, 3, (0, 1023)),
    "tiff-grey": (tiff, np.uint16, 1, (0, 1023)),
    "tiff-planes": (lambda samples: tiff(samples, planar=True), np.uint16, 3, (0, 10000)),
    "tiff-signed": (tiff, np.int16, 1, (-1024, 3071)),
    "tiff-32-bits": (tiff, np.uint32, 1, (0, 4e9)),
    "tiff-float": (tiff, np.float32, 3, (0, 1)),
    "tiff-half": (tiff, np.float16, 1, (-1, 1)),
}


@pytest.mark.parametrize("name", DEEP)
def test_a_range_is_pointed_out_and_stretched(data, name):
    write, kind, channels, (low, high) = DEEP[name]
    samples = (low + RAMP[..., :channels] * (high - low)).astype(kind)
    ours = seen(data, write(samples), data_pixel_range=[low, high])
    assert np.abs(ours - (samples.astype(float) - low) / (high - low) * 255).max() <= 0.5001
    assert "2 of 2 training images" in data.review() and "set data.pixel_range = [" in data.messages
    assert "pixel_range" not in data.review(data_pixel_range=[low, high])


def test_values_beyond_the_range_are_clipped_and_8_bit_files_left_alone(data):
    deep, shallow = (65535 * RAMP).astype(np.uint16), (255 * RAMP).astype(np.uint8)
    window = {"data_pixel_range": [20000, 40000]}
    assert np.abs(seen(data, png(deep), **window) - np.clip(deep / 20000 - 1, 0, 1) * 255).max() <= 0.5001
    assert "pixel_range" not in data.review()
    assert (seen(data, png(shallow), **window) == shallow).all()
    assert "the lower first" in data.refusal(data_pixel_range=[9, 9])


COLOURS = (255 * RAMP[::-1]).astype(np.uint8)
OPACITY = (255 * RAMP[..., :1]).astype(np.uint8)
RGBA = np.dstack([COLOURS, OPACITY])
INDICES = Image.fromarray(COLOURS).quantize(2)
TRANSPARENT = {
    "png": png(RGBA),
    "png-grey": png(RGBA[..., 2:]),
    "png-16-bits": png(RGBA.astype(np.uint16) * 257, interlaced=True),
    "png-palette": pillow(INDICES, "PNG", transparency=1),
    "webp": pillow(RGBA, "WEBP", lossless=True, exact=True),
    "tiff": tiff(RGBA, extra=2),
    "tiff-16-bits": tiff(RGBA.astype(np.uint16) * 257, extra=2),
    "tiff-premultiplied": tiff(np.asarray(Image.fromarray(RGBA).convert("RGBa")), extra=1),
    "gif": pillow(INDICES, "GIF", transparency=1),
    "bmp": bmp(RGBA),
}


@pytest.mark.parametrize("name", TRANSPARENT)
def test_alpha_is_pointed_out_and_gets_a_background(data, name):
    image = Image.open(io.BytesIO(TRANSPARENT[name])).convert("RGBA")
    for background, shade in {"white": 255, "grey": 128, "black": 0}.items():
        theirs = Image.alpha_composite(Image.new("RGBA", image.size, (shade,) * 3), image).convert("RGB")
        assert np.abs(seen(data, TRANSPARENT[name], data_background=background) - theirs).max() <= 1
    assert "2 of 2 training images have transparent parts" in data.review()
    assert "transparent" not in data.review(data_background="none")


def test_alpha_is_dropped_by_default_and_infrared_is_no_alpha(data):
    assert (seen(data, png(RGBA)) == COLOURS).all()
    assert (seen(data, tiff(RGBA, extra=0), data_background="white") == COLOURS).all()
    assert "transparent" not in data.review()
