"""Zip and tar files as Python, Info-ZIP and GNU tar write them, read in place."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import ENDLESS, assert_same_tensors, launch, make_class_folders, wait_for
from loader_driver import Data
from stores import files_under, write_tar

SETTINGS = {"data_batch": 8}


def zip_by_python(root: Path, method: int) -> Path:
    with zipfile.ZipFile(root / "data.zip", "w", method) as archive:
        for name, contents in reversed(files_under(root / "train").items()):
            archive.writestr(f"train/{name}", contents)
    return root / "data.zip"


def zip64_by_python(root: Path) -> Path:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        return zip_by_python(root, zipfile.ZIP_DEFLATED)


def tar_by_python(root: Path, form: int) -> Path:
    with tarfile.open(root / "data.tar", "w", format=form) as archive:
        archive.add(root / "train", "./train")
    return root / "data.tar"


def by_command(root: Path, command: str) -> Path:
    subprocess.run(command, shell=True, cwd=root, check=True)
    return next(root.glob("data.*"))


PACKERS = {
    "zipfile stored": lambda root: zip_by_python(root, zipfile.ZIP_STORED),
    "zipfile deflated": lambda root: zip_by_python(root, zipfile.ZIP_DEFLATED),
    "zipfile zip64": zip64_by_python,
    "zip": lambda root: by_command(root, "zip -qr data.zip train"),
    "zip with links": lambda root: by_command(root, "zip -qry data.zip train"),
    "zip64": lambda root: by_command(root, "zip -qr -fz data.ZIP train"),
    "zip to a pipe": lambda root: by_command(root, "zip -qr - train | cat > data.zip"),
    "zip named as tar": lambda root: by_command(root, "zip -qr data.zip train && mv data.zip data.tar"),
    "tarfile ustar": lambda root: tar_by_python(root, tarfile.USTAR_FORMAT),
    "tarfile pax": lambda root: tar_by_python(root, tarfile.PAX_FORMAT),
    "tar gnu": lambda root: by_command(root, "tar --format=gnu -cf data.tar train"),
    "tar pax": lambda root: by_command(root, "tar --format=pax -cf data.tar train"),
}


@pytest.fixture
def awkward(data: Data) -> Data:
    """Class folders with all that a walk has a rule for."""
    train = make_class_folders(data.root / "train", per_class=4)
    red = train / "red"
    for number, name in enumerate(
        ["a.jpg", "a/1.jpg", "a-1.jpg", "café.jpg", "café 2.jpg", "bare", "b" * 90 + "/1.jpg"]
    ):
        data.add("picture.jpg")
        data.write(f"train/red/{name}", (data.root / "picture.jpg").read_bytes() + bytes(number))
    for name in ("red/.hidden.jpg", "__MACOSX/red/1.jpg", "red/notes.txt", "red/empty.jpg"):
        data.write(f"train/{name}", "")
    (train / "nothing").mkdir()
    os.link(red / "000.jpg", red / "hard.jpg")
    (train / "green/soft.jpg").symlink_to("../red/001.jpg")
    (train / "green/more").symlink_to("../red/a")
    return data


def everything(data: Data, train: str, **settings) -> tuple:
    index = data.index(data_train=train)
    return index["hash"], index["train"], data.drive("train", 6, data_train=train, **SETTINGS, **settings)


@pytest.mark.parametrize("packer", PACKERS)
def test_an_archive_gives_the_batches_of_its_folder(awkward, packer):
    expected = everything(awkward, "train")
    archive = PACKERS[packer](awkward.root)
    shutil.rmtree(awkward.root / "train")
    assert everything(awkward, f"{archive.name}/train") == expected
    assert everything(awkward, f"{archive.name}/train", data_reader="pread", data_threads=3) == expected


def test_a_run_goes_on_from_a_zip_to_the_bits_of_the_folder(trained, new_run, dataset, tmp_path):
    archive = shutil.make_archive(tmp_path / "flowers", "zip", dataset)
    run = new_run()
    run.train("--stop-at", 7)
    run.edit({"data.train": f"{archive}/train", "data.val": f"{archive}/val"})
    assert "data set has changed" not in run.train().stderr
    assert_same_tensors(run.tensors(), trained.tensors())

    run.command("predict", "flowers.zip/val/red", "--out", "zipped", cwd=tmp_path)
    run.command("predict", dataset / "val/red", "--out", tmp_path / "loose")
    zipped, loose = ((tmp_path / name / "predictions.csv").read_text() for name in ("zipped", "loose"))
    assert zipped.replace("flowers.zip", str(dataset)) == loose and loose.count("\n") == 6


def test_init_finds_the_splits_in_an_archive_and_they_follow_a_move(dataset, tmp_path):
    project = tmp_path / "project"
    shutil.make_archive(project / "flowers", "zip", dataset)
    tiny = ["model.arch=resnet_small", "model.width=4", "run.steps=2", "run.device=cpu"]
    shown = launch(
        "init", "classify", project, "--data", project / "flowers.zip", *(f"--set={key}" for key in tiny)
    )
    assert "flowers.zip/train" in shown.stdout and "flowers.zip/val" in shown.stdout
    launch(project / "run.toml")
    moved = project.rename(tmp_path / "moved")
    assert json.loads(launch("eval", moved / "runs/run", "--json").stdout)["val/samples"] == 15


def test_an_archive_that_lies_among_the_data_is_not_looked_into(data):
    data.add("train/a/1.jpg", "train/b/1.jpg")
    write_tar(data.root / "train/old.tar", files_under(data.root / "train"))
    assert list(data.labels()) == ["a/1.jpg", "b/1.jpg"]


def test_no_name_leads_outside(data):
    data.add("secret.jpg")
    picture = (data.root / "secret.jpg").read_bytes()
    names = ["a/1.jpg", "/b/1.jpg", "../secret.jpg", "a/../../secret.jpg"]
    with zipfile.ZipFile(data.root / "data.zip", "w") as archive:
        for name in [*names, "b\\2.jpg", "..\\secret.jpg"]:
            archive.writestr(name, picture)
    assert list(data.labels(data_train="data.zip")) == ["a/1.jpg", "b/1.jpg", "b/2.jpg"]
    assert "names lead outside the archive (3)" in data.messages

    write_tar(data.root / "data.tar", dict.fromkeys(names, picture))
    with tarfile.open(data.root / "data.tar", "a") as archive:
        for number, target in enumerate(["../../secret.jpg", data.root / "secret.jpg", "link2.jpg"]):
            link = tarfile.TarInfo(f"a/link{number}.jpg")
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(link)
    result = json.loads(data.drive("check", "", data_train="data.tar"))
    assert result["decoded"] == 2
    assert ["leads nowhere" in bad["reason"] for bad in result["bad"]] == [True] * 3


def test_the_last_of_two_members_with_one_name_counts(data):
    data.add("a/1.jpg", "b/1.jpg")
    write_tar(data.root / "data.tar", {"a/1.jpg": b"old"})
    subprocess.run(["tar", "-rf", "data.tar", "a", "b"], cwd=data.root, check=True)
    result = json.loads(data.drive("check", "", data_train="data.tar"))
    assert (result["decoded"], result["bad"]) == (2, [])


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [(16, 1, "checksum"), (24, 900_000_000, "claims a size"), (24, 4_000_000_000, "over the limit"),
     (24, 5, "compressed bytes"), (20, 900_000_000, "cut short"), (42, 7, "header")],
)  # fmt: skip
def test_a_member_whose_entry_is_wrong_is_a_bad_sample(data, field, value, reason):
    make_class_folders(data.root / "train", per_class=2)
    archive = zip_by_python(data.root, zipfile.ZIP_DEFLATED)
    contents = bytearray(archive.read_bytes())
    struct.pack_into("<I", contents, contents.index(b"PK\1\2") + field, value)
    archive.write_bytes(contents)
    (bad,) = json.loads(data.drive("check", "", data_train="data.zip/train"))["bad"]
    assert bad["path"].endswith("data.zip/train/red/001.jpg") and reason in bad["reason"]
    assert (
        sum(batch["bad"] for batch in data.batches("train", 1, data_train="data.zip/train", data_batch=6))
        == 1
    )


@pytest.mark.parametrize(
    ("command", "train", "words"),
    [
        ("tar -czf 'my data.tar.gz' train", "my data.tar.gz/train", "unpack it with `gzip -dk '"),
        ("tar -czf data.tar train", "data.tar/train", "compressed as a whole"),
        ("zip -qr -P word data.zip train", "data.zip/train", "encrypted"),
        ("zip -qr - train | head -c 2000 > data.zip", "data.zip", "data.zip: it is not a whole zip file"),
        ("seq 1000 > data.tar", "data.tar", "data.tar: it is not a tar file"),
        ("zip -qr data.zip train", "data.zip/training", "does not exist (the archive holds train)"),
        ("tar -cf in.tar train && zip -q data.zip in.tar", "data.zip/in.tar/train", "within another"),
        ("echo PAR1 > data.parquet", "data.parquet", "img2dataset"),
        ("mkdir hub && echo PAR1 > hub/0.parquet", "hub", "ShardWriter"),
    ],
)
def test_what_cannot_be_read_in_place_is_explained(data, command, train, words):
    make_class_folders(data.root / "train", per_class=2)
    subprocess.run(command, shell=True, cwd=data.root, check=True)
    assert words in data.refusal(data_train=train)


def test_the_command_that_is_suggested_makes_an_archive_that_is_read(data):
    make_class_folders(data.root / "train", per_class=2)
    (data.root / "a b.tgz").write_bytes(
        gzip.compress(tar_by_python(data.root, tarfile.PAX_FORMAT).read_bytes())
    )
    subprocess.run(data.refusal(data_train="a b.tgz/train").split("`")[1], shell=True, check=True)
    assert len(data.labels(data_train="a b.tar/train")) == 6


def test_another_method_of_packing_is_refused(data):
    make_class_folders(data.root / "train", per_class=2)
    zip_by_python(data.root, zipfile.ZIP_BZIP2)
    assert "packed by method 12" in data.refusal(data_train="data.zip/train")


def test_an_archive_that_is_overwritten_ends_the_run_with_a_checkpoint(new_run, dataset, tmp_path):
    members = files_under(dataset)
    archive = write_tar(tmp_path / "data.tar", members)
    run = new_run(settings=ENDLESS | {"data.train": archive / "train", "data.cache": "off"})
    job = run.start()
    run.wait_for_step(3)
    with archive.open("r+b") as file:
        file.write(write_tar(tmp_path / "other.tar", {"first": b"1"} | members).read_bytes())
    job.wait(expect=1)
    assert "data.tar has changed since the launch" in job.output() and "bad sample" not in job.output()
    assert int(run.metadata()["step"]) >= 3


def test_an_archive_that_is_cut_short_under_a_run_gives_bad_samples(new_run, dataset, tmp_path):
    archive = write_tar(tmp_path / "data.tar", files_under(dataset / "train"))
    run = new_run(settings=ENDLESS | {"data.train": archive, "data.cache": "off"})
    job = run.start()
    run.wait_for_step(3)
    with tarfile.open(archive) as listed:
        os.truncate(archive, listed.getmembers()[-1].offset_data + 10)
    wait_for(lambda: "red/015.jpg: its archive is cut short" in job.output(), "the bad sample")
    run.command("stop")
    assert "no longer be replayed exactly" in job.output()
