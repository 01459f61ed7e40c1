"""The scripts behind `make demo`, `make setup` and `make lint`."""

import gzip
import os
import pty
import shutil
import struct
import subprocess

import numpy as np
import pytest
from harness import BUILD, ROOT
from PIL import Image

UNPACK = BUILD / "scripts/unpack-fashion-mnist"


def run(*words, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(words, capture_output=True, text=True, **options)


class Machine:
    """A PATH with no ShellCheck on it, and an apt-get and a sudo that only pretend."""

    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "apt.log"
        for name in ("awk", "grep", "env"):
            (folder / name).symlink_to(shutil.which(name))
        self.add("sudo", 'exec "$@"')
        self.add("apt-get", f'echo "$*" >> {self.log}; /bin/cp {folder}/sudo {folder}/shellcheck')

    def add(self, name, line):
        (self.folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (self.folder / name).chmod(0o755)

    def packages(self, action, answer=None):
        ours, theirs = pty.openpty()
        os.write(ours, f"{answer}\n".encode())
        stdin = subprocess.DEVNULL if answer is None else theirs
        done = run(ROOT / "scripts/packages.sh", action, "shellcheck", env={"PATH": self.folder}, stdin=stdin)
        os.close(ours)
        os.close(theirs)
        return done


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(("action", "answer"), [("check", None), ("install", "n")])
def test_nothing_is_installed_unasked(machine, action, answer):
    done = machine.packages(action, answer)
    assert done.returncode == 1 and "sudo apt-get install shellcheck" in done.stderr
    assert not machine.log.exists()


def test_packages_are_installed_after_a_yes_and_only_once(machine):
    assert "shellcheck" in machine.packages("install", "y").stdout
    assert machine.log.read_text().splitlines()[-1].endswith(" shellcheck")
    machine.log.unlink()
    assert machine.packages("install").returncode == 0 and not machine.log.exists()


def test_without_a_terminal_only_root_installs(machine):
    done = machine.packages("install")
    assert (done.returncode == 0) == machine.log.exists() == (os.geteuid() == 0)


def test_without_apt_the_software_is_named(machine):
    (machine.folder / "apt-get").unlink()
    done = machine.packages("install")
    assert done.returncode == 1 and "ShellCheck" in done.stderr


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("loader/a.c", '"ipc/ring.h"', True),
        ("loader/a.c", "<sys/mman.h>", True),
        ("tests/a.c", '"loader/a.h"', True),
        ("loader/a.c", '"trainer/backend.h"', False),
        ("loader/a.c", "<trainer/backend.h>", False),
        ("loader/a.c", '"../trainer/backend.h"', False),
        ("base/a.h", '"ipc/ring.h"', False),
        ("tasks/one/loader/a.c", '"loader/row.h"', True),
        ("tasks/one/loader/a.c", '"tasks/one/loader/b.h"', True),
        ("tasks/one/loader/a.c", '"tasks/one/task.h"', True),
        ("tasks/one/loader/a.c", '"trainer/task.h"', False),
        ("tasks/one/loader/a.c", '"tasks/one/trainer/b.h"', False),
        ("tasks/one/loader/a.c", '"tasks/one/loader/../trainer/b.h"', False),
        ("tasks/one/loader/a.c", '"tasks/two/loader/b.h"', False),
        ("tasks/one/task.h", '"loader/task.h"', False),
        ("tasks/one/batch.c", '"ipc/layout.h"', True),
        ("tasks/one/batch.c", '"tasks/one/loader/b.h"', False),
        ("tasks/one/settings.c", '"ipc/layout.h"', False),
        ("base/tasks.h", '"tasks/one/settings.h"', True),
        ("base/settings.h", '"tasks/one/settings.h"', False),
        ("loader/tasks.c", '"tasks/one/task.h"', True),
        ("loader/tasks.c", '"tasks/one/loader/b.h"', False),
        ("loader/a.c", '"tasks/one/task.h"', False),
        ("loader/a.c", "<tasks/one/task.h>", False),
    ],
)
def test_stages_may_not_include_each_other(tmp_path, file, header, allowed):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {header}\n")
    assert run(ROOT / "scripts/check-layers.sh", file, cwd=tmp_path).returncode == (0 if allowed else 1)


@pytest.mark.parametrize(("second_uses", "allowed"), [("two", True), ("one", False)])
def test_the_parts_of_the_supervisor_depend_one_way(tmp_path, second_uses, allowed):
    (tmp_path / "launch/supervisor").mkdir(parents=True)
    files = {"launch/supervisor/one.h": "two", "launch/supervisor/two.c": second_uses}
    for file, part in files.items():
        (tmp_path / file).write_text(f'#include "launch/supervisor/{part}.h"\n')
    assert run(ROOT / "scripts/check-layers.sh", *files, cwd=tmp_path).returncode == (0 if allowed else 1)


def write_idx(path, array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def test_fashion_mnist_is_unpacked_and_damage_is_named(tmp_path):
    images = np.arange(28) * 8 + np.zeros((2, 28, 1))
    for prefix in ("train", "t10k"):
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte.gz", np.array([9, 1]))
    assert run(UNPACK, tmp_path, tmp_path / "out").returncode == 0
    for name in ("train/ankle-boot/00000.jpg", "val/trouser/00001.jpg"):
        assert np.abs(np.asarray(Image.open(tmp_path / "out" / name)) - images[0]).max() <= 2

    damaged = tmp_path / "t10k-images-idx3-ubyte.gz"
    damaged.write_bytes(damaged.read_bytes()[:30])
    done = run(UNPACK, tmp_path, tmp_path / "again")
    assert done.returncode == 2 and damaged.name in done.stderr
