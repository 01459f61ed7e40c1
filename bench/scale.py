"""Measures the loader alone at full scale, and prints a Markdown table. It needs no PyTorch.

index    100,000 and 1,000,000 files, in class folders and listed in a CSV file: time and memory
members  1,000,000 files in a tar file, in a zip file and with their labels in shards: the same
epochs   the memory of 8 threads over three epochs of the larger
coco     an instances file of COCO's size, and one of a tenth
cold     io_uring against pread, on photographs whose pages have been dropped from the cache
threads  what an image costs with 1 to 16 threads, which must not grow if the loader is to scale
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from places import write_plain_tar

Usage = dict[str, float]
Row = tuple[str, str]

CORES = len(os.sched_getaffinity(0))
CLASSES = 1000
COCO_IMAGES = 118_000
COLD_FILES = 4096
PHOTO_BATCH = 64


@dataclass
class Meter:
    driver: Path
    work: Path
    photos: Path | None = None
    rounds: int = 3

    def measure(self, data: Path, batches: int, **settings: object) -> list[Usage]:
        """The use so far after indexing, each epoch and the last batch. data_size is data.size."""
        file = self.work / "run.toml"
        file.write_text('run.task = "classify"\ndata.cache = "off"\n')
        words = [
            f"{key.replace('_', '.', 1)}={value}" for key, value in {"data_train": data, **settings}.items()
        ]
        output = subprocess.check_output([str(self.driver), "measure", str(batches), str(file), *words])
        start, *lines = map(json.loads, output.splitlines())
        return [line | {"cpu_seconds": line["cpu_seconds"] - start["cpu_seconds"]} for line in lines]

    def median(self, data: Path, **settings: object) -> Usage:
        """Of indexing alone."""
        runs = [self.measure(data, 0, **settings)[0] for _ in range(self.rounds)]
        return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def tiny_images(folder: Path, names: list[str]) -> None:
    """They are hard links, of which a file may have only so many. Each folder has a picture of its own."""
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        if number % 50_000 == 0:
            original = f"{folder}/{name}"
            Path(original).write_bytes(b"P5 2 2 255 " + zlib.crc32(folder.name.encode()).to_bytes(4))
        else:
            os.link(original, f"{folder}/{name}")


def class_folders(work: Path, count: int) -> Path:
    """With names as long as ImageNet's."""
    root = work / f"files-{count}"
    if not root.exists():
        for label in (f"n{number:08}" for number in range(CLASSES)):
            tiny_images(root / label, [f"{label}_{number:05}.JPEG" for number in range(count // CLASSES)])
    return root


def coco_file(work: Path, images: int) -> Path:
    """Seven objects to an image and outlines of forty points or so, which is 450 MB at COCO's size."""
    root = work / f"coco-{images}"
    names = [f"{number:012}.jpg" for number in range(images)]
    tiny_images(root / "train2017", names)
    draw = random.Random(0)
    outlines = [
        str([round(draw.uniform(0, 640), 2) for _ in range(2 * draw.randint(3, 50))]) for _ in range(999)
    ]
    listed = [{"file_name": name, "height": 480, "width": 640, "id": i} for i, name in enumerate(names)]
    categories = [{"id": number, "name": f"thing {number}"} for number in range(80)]
    path = root / "instances_train2017.json"
    with path.open("w") as file:
        file.write(
            f'{{"images": {json.dumps(listed)}, "categories": {json.dumps(categories)}, "annotations": ['
        )
        for number in range(7 * images):
            file.write(
                f'{"," if number else ""}{{"segmentation": [{draw.choice(outlines)}], "area": 702.1, '
                f'"image_id": {number * 7919 % images}, "bbox": [73.07, 95.93, 38.65, 28.67], '
                f'"iscrowd": 0, "category_id": {draw.randrange(80)}, "id": {number}}}'
            )
        file.write("]}")
    return path


def describe(usage: Usage) -> str:
    peak = usage["peak_bytes"] / 1e6
    return f"{usage['seconds']:.2f} s ({usage['cpu_seconds']:.2f} s of CPU), peak {peak:.0f} MB"


def index(meter: Meter) -> Iterator[Row]:
    for count in (100_000, 1_000_000):
        root = class_folders(meter.work, count)
        listing = root.with_suffix(".csv")
        with listing.open("w") as file:
            for label in os.listdir(root):
                file.writelines(f"{label}/{name},{label}\n" for name in os.listdir(root / label))
        for layout, data in (("class folders", root), ("a CSV file", listing)):
            usage = meter.median(data)
            yield (
                f"index of {count:,} files in {layout}",
                f"{describe(usage)}, {usage['index_bytes'] / count:.0f} bytes a file",
            )


def members(meter: Meter) -> Iterator[Row]:
    """The shards have a label for each image, and so twice the members."""
    count, picture = 1_000_000, b"P5 2 2 255 1234"
    names = [
        f"n{number % CLASSES:08}/n{number % CLASSES:08}_{number // CLASSES:05}.JPEG"
        for number in range(count)
    ]
    write_plain_tar(meter.work / "all.tar", ((name, picture) for name in names))
    with zipfile.ZipFile(meter.work / "all.zip", "w") as archive:
        for name in names:
            archive.writestr(name, picture)
    for shard in range(100):
        samples = (
            ((f"{number:09}.cls", b"%d" % (number % CLASSES)), (f"{number:09}.jpg", picture))
            for number in range(shard * count // 100, (shard + 1) * count // 100)
        )
        write_plain_tar(meter.work / f"shard-{shard:03}.tar", chain.from_iterable(samples))
    for layout, data in {
        "a tar file": "all.tar",
        "a zip file": "all.zip",
        "100 shards": "shard-*.tar",
    }.items():
        usage = meter.median(meter.work / data)
        yield (
            f"index of {usage['samples']:,.0f} images in {layout}",
            f"{describe(usage)}, {usage['index_bytes'] / count:.0f} bytes an image",
        )


def private_bytes_by_epoch(meter: Meter, count: int, threads: int = 8) -> list[float]:
    settings = {"data_threads": threads, "data_size": 8, "data_batch": 500}
    _, *ends = meter.measure(class_folders(meter.work, count), 3 * count // 500, **settings)
    return [usage["private_bytes"] for usage in ends]


def epochs(meter: Meter) -> Iterator[Row]:
    sizes = private_bytes_by_epoch(meter, 1_000_000)
    yield (
        "private memory after each epoch of 1,000,000 files",
        ", ".join(f"{size / 1e6:.1f} MB" for size in sizes),
    )


def coco(meter: Meter) -> Iterator[Row]:
    for images in (COCO_IMAGES // 10, COCO_IMAGES):
        path = coco_file(meter.work, images)
        yield (
            f"index of {path.stat().st_size / 1e6:.0f} MB of COCO JSON",
            describe(meter.median(path, run_task="multilabel")),
        )


def photo_copies(meter: Meter) -> list[Path]:
    """Real copies, so that an epoch reads no block twice."""
    assert meter.photos
    originals = sorted(path for path in meter.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    copies = [meter.work / f"photos/{number % 16}/{number}.jpg" for number in range(COLD_FILES)]
    for number, copy in enumerate(copies):
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(originals[number % len(originals)], copy)
    return copies


def drop_pages(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def per_image(meter: Meter, **settings: object) -> Usage:
    """One epoch of the copies."""
    before, after = meter.measure(
        meter.work / "photos", COLD_FILES // PHOTO_BATCH, data_batch=PHOTO_BATCH, **settings
    )
    return {key: (after[key] - before[key]) / COLD_FILES for key in after}


def cold(meter: Meter) -> Iterator[Row]:
    """Small crops decode so fast that they show the reading itself."""
    copies = photo_copies(meter)
    for size in (224, 16):
        runs: dict[str, list[Usage]] = {"auto": [], "pread": []}
        for _ in range(meter.rounds):
            for reader, results in runs.items():
                drop_pages(copies)
                results.append(per_image(meter, data_size=size, data_reader=reader, data_threads=CORES))
        for name, results in zip(("io_uring", "pread"), runs.values(), strict=True):
            rates = sorted(1 / usage["seconds"] for usage in results)
            processor = statistics.median(usage["cpu_seconds"] for usage in results)
            yield (
                f"cold pages to {size} px crops, {name}",
                f"{statistics.median(rates):,.0f} images/s ({rates[0]:,.0f} to {rates[-1]:,.0f}), "
                f"{processor * 1e6:.0f} µs of CPU each",
            )


def threads(meter: Meter) -> Iterator[Row]:
    photo_copies(meter)
    for count in (1, 2, 4, 8, 16):
        usage = per_image(meter, data_size=224, data_threads=count)
        yield (
            f"224 px crops with data.threads = {count}",
            f"{1 / usage['seconds']:,.0f} images/s; "
            f"each {usage['cpu_seconds'] * 1e6:.0f} µs of CPU and {usage['faults']:.1f} page faults",
        )


ROWS = {row.__name__: row for row in (index, members, epochs, coco, cold, threads)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="by default all; cold and threads only with --photos")
    parser.add_argument("--photos", type=Path, help="a folder with JPEG photographs")
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    possible = [name for name in ROWS if options.photos or name not in ("cold", "threads")]
    if not set(options.rows) <= set(possible):
        parser.error(f"choose from {', '.join(possible)}; cold and threads need --photos")

    print(f"{CORES} cores; load average {os.getloadavg()[0]:.1f}; rounds: {options.rounds}")
    print("\n| Measure | Result |\n| --- | --- |")
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.build) as work:
        meter = Meter(options.build / "tests/drivers/loader", Path(work), options.photos, options.rounds)
        for name in options.rows or possible:
            for title, result in ROWS[name](meter):
                print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
