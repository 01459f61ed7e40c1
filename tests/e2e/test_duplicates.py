"""The duplicates that `launch check` names."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import Run
from PIL import Image, ImageOps
from recipes import RECIPES

COPIES = {
    "same.jpg": None,
    "lossless.png": lambda picture: picture,
    "poor.jpg": lambda picture: picture,
    "smaller.png": lambda picture: picture.resize((70, 50), Image.LANCZOS),
    "larger.jpg": lambda picture: picture.resize((1001, 750), Image.BICUBIC),
    "mirrored.png": ImageOps.mirror,
}


def photo(seed: int) -> Image.Image:
    """Smooth, with some detail."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (5, 6, 3), np.uint8)).resize((120, 90), Image.BICUBIC)
    return Image.fromarray(
        (np.asarray(coarse) + random.normal(0, 6, (90, 120, 3))).clip(0, 255).astype(np.uint8)
    )


@pytest.fixture
def run(tmp_path) -> Run:
    for number in range(120):
        path = tmp_path / ("train" if number < 100 else "val") / "ab"[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo(number).save(path, quality=92)
    return Run(tmp_path, "run", {"data.train": tmp_path / "train", "data.val": tmp_path / "val"})


def check(run: Run, *words) -> tuple[str, list[set[Path]], list[dict]]:
    """What is printed, the groups of the CSV file, and its rows."""
    sheet = run.file.with_suffix(".csv")
    printed = run.command("check", "--duplicates", sheet, *words).stdout
    with sheet.open(newline="") as file:
        rows = list(csv.DictReader(file))
    numbers = dict.fromkeys(row["group"] for row in rows)
    return printed, [{Path(row["path"]) for row in rows if row["group"] == n} for n in numbers], rows


def test_copies_are_named_within_and_across_the_splits(run, tmp_path):
    printed, groups, _ = check(run)
    assert "no duplicates" in printed and groups == []

    planted = {"val": [], "train": []}
    originals = iter(sorted(tmp_path.glob("train/a/*")))
    for split, pairs in planted.items():
        for name, change in COPIES.items():
            original, copy = next(originals), tmp_path / split / "a" / name
            if change:
                change(Image.open(original)).save(copy, quality=35)
            else:
                shutil.copy(original, copy)
            pairs.append({original, copy})
    relabelled = {original := next(originals), shutil.copy(original, tmp_path / "train/b/=twin.jpg")}
    within = {
        tmp_path / "val/b/101.jpg",
        shutil.copy(tmp_path / "val/b/101.jpg", tmp_path / "val/b/again.jpg"),
    }

    printed, groups, rows = check(run)
    assert groups == [*planted["val"], relabelled, *planted["train"], within]
    assert "within training: 7; within validation: 1; of training in validation: 6" in printed
    assert all(str(path) in printed for group in groups for path in group)
    assert printed.count("their labels differ") == 1
    matches = {Path(row["path"]).name: row["match"] for row in rows if row["split"] == "val"}
    assert [matches[name] for name in COPIES] == ["identical"] * 2 + ["alike"] * 4
    assert check(run, "--set", "data.threads=3") == (printed, groups, rows)


def test_what_differs_in_a_small_object_or_in_colour_is_no_copy(run, tmp_path):
    marked = photo(0)
    marked.paste((255, 255, 255), (40, 40, 46, 46))
    marked.paste((0, 0, 0), (80, 20, 86, 26))
    marked.save(tmp_path / "val/a/marked.png")
    luma, blue, red = photo(2).convert("YCbCr").split()
    Image.merge("YCbCr", (luma, red, blue)).save(tmp_path / "val/a/recoloured.jpg", quality=95)
    for level in (100, 101):
        Image.effect_noise((64, 64), 3).point(lambda v, to=level: v - 128 + to).save(
            tmp_path / f"val/a/{level}.png"
        )
    assert check(run)[1] == []


def test_a_long_list_is_cut_and_the_file_has_it_all(run, tmp_path):
    for number in range(20):
        shutil.copy(tmp_path / "train/a/0.jpg", tmp_path / f"train/a/0-{number}.jpg")
    printed, groups, _ = check(run, "--set", f"data.val={tmp_path / 'train'}")
    assert len(groups) == 100 and len(groups[0]) == 21
    assert "and 36 more\n" in printed and "and 40 more groups" in printed


def test_clouds_and_videos_are_compared_too(tmp_path):
    clouds = Run(tmp_path, "clouds", RECIPES["contrast"](tmp_path / "c"))
    twins = {tmp_path / "c/train/tall/3.npy", tmp_path / "c/val/tall/twin.npy"}
    shutil.copy(*sorted(twins))
    assert check(clouds)[1] == [twins]

    videos = Run(tmp_path, "videos", RECIPES["segment"](tmp_path / "v"))
    first, second = (
        sorted(video.iterdir()) for video in sorted((tmp_path / "v/train/JPEGImages").iterdir())[1:3]
    )
    before = check(videos)[1]
    shutil.copy(first[0], first[1])
    assert check(videos)[1] == before, "a video may stand still"
    shutil.copy(first[2], second[2])
    assert any({first[2], second[2]} <= group for group in check(videos)[1])
