"""Runs tests/drivers/loader.c, which shows the loader's index, pixels and batches."""

import io
import json
import re
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
from harness import BUILD, DEADLINE, write_settings
from PIL import Image

DRIVER = BUILD / "tests" / "drivers" / "loader"
TYPES = {"u8": np.uint8, "i32": np.int32, "i64": np.int64, "fp32": np.float32}
EXIF_ORIENTATION = 0x0112


def drive(*words, expect: int = 0) -> tuple[bytes, str]:
    done = subprocess.run([DRIVER, *map(str, words)], capture_output=True, timeout=DEADLINE, check=False)
    messages = done.stderr.decode(errors="replace")
    assert done.returncode == expect, messages
    return done.stdout, messages


def decode(path: Path) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(drive("decode", path)[0]))).astype(int)


def photo(width: int, height: int, seed: int = 0) -> Image.Image:
    """Smooth colours with some grain, unlike in every direction."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (5, 6, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray(np.clip(smooth + random.normal(0, 8, smooth.shape), 0, 255).astype(np.uint8))


def exif_of(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    return exif


def bmp(bits: int, compression: int, extra: bytes, pixels: bytes, height: int = 2, width: int = 6) -> bytes:
    header = struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, 0, 0, 0, len(extra) // 4, 0)
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(extra)) + header + extra + pixels


def png_chunk(name: bytes, contents: bytes) -> bytes:
    return struct.pack(">I", len(contents)) + name + contents + struct.pack(">I", zlib.crc32(name + contents))


class Data:
    """A run.toml in a folder of data. Settings are given as data_size=16 for data.size."""

    def __init__(self, root: Path):
        self.root = root
        self.messages = ""

    def add(self, *names: str, image: Image.Image | None = None) -> None:
        for name in names:
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            (image or photo(12, 10)).save(path, "JPEG" if name.lower().endswith("jpg") else "PNG")

    def write(self, name: str, contents: str | bytes) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def drive(self, *words, expect: int = 0, **settings) -> bytes:
        settings = {"run_task": "classify", "data_train": "train", "data_size": 16} | settings
        dotted = {key.replace("_", ".", 1): value for key, value in settings.items()}
        write_settings(self.root / "run.toml", dotted)
        output, self.messages = drive(*words, self.root / "run.toml", expect=expect)
        return output

    def index(self, **settings) -> dict:
        return json.loads(self.drive("index", **settings))

    def labels(self, split: str = "train", **settings) -> dict[str, list[str]]:
        """Each sample's classes, with a ? before those that are not known."""
        index = self.index(**settings)
        names = index["classes"]
        return {
            name: sorted(names[tag] if tag >= 0 else "?" + names[~tag] for tag in tags)
            for name, tags in index[split]
        }

    def refusal(self, **settings) -> str:
        self.drive("index", expect=2, **settings)
        return self.messages

    def review(self, **settings) -> str:
        """All that a check has to say: its notices without their times, and then any refusal."""
        refusal = json.loads(self.drive("check", "", **settings))["refusal"]
        self.messages = re.sub(r"(?m)^\S+ \S+ ", "", self.messages) + refusal
        return self.messages

    def batches(self, split: str, count: int, **settings) -> list[dict]:
        stream = io.BytesIO(self.drive(split, count, **settings))
        batches = []
        for _ in range(count):
            header = json.loads(stream.readline())
            payload = stream.read(header["bytes"])
            tensors = {
                name: np.frombuffer(payload, TYPES[kind], np.prod(shape), offset).reshape(shape)
                for name, (kind, shape, offset) in header["tensors"].items()
            }
            batches.append(tensors | {"bad": header["bad"]})
        return batches
