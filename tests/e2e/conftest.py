"""Fixtures of the end-to-end tests; the helpers themselves are in harness.py."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BUILD, Run, make_class_folders
from subject import Subject


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("heavy") and os.environ.get("MILLRACE_SANITIZE"):
        pytest.skip("it computes for minutes under a sanitizer")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Class folders under train/ (48 images) and val/ (15), shared by all tests: do not change them."""
    root = tmp_path_factory.mktemp("dataset")
    make_class_folders(root / "train", per_class=16, seed=1)
    make_class_folders(root / "val", per_class=5, seed=2)
    return root


@pytest.fixture(scope="session")
def emulation(tmp_path_factory: pytest.TempPathFactory) -> dict:
    """The environment in which run.device = "cuda" means the host emulation."""
    if not (BUILD / "emulation" / "millrace-cuda.so").exists():
        pytest.skip("the CUDA emulation has not been built")
    return {"MILLRACE_CUDA_DIR": BUILD / "emulation", "XDG_CACHE_HOME": tmp_path_factory.mktemp("cache")}


@pytest.fixture
def new_run(tmp_path: Path, dataset: Path) -> Iterator:
    """Makes tiny runs: new_run("name", {"run.steps": 7}). Whatever they leave running is killed."""
    runs: list[Run] = []

    def make(name: str = "run", settings: dict | None = None) -> Run:
        data = {"data.train": dataset / "train", "data.val": dataset / "val"}
        runs.append(Run(tmp_path, name, data | (settings or {})))
        return runs[-1]

    yield make
    for made in runs:
        made.kill()


@pytest.fixture
def run(new_run) -> Run:
    """A tiny run of 20 steps, 6 to an epoch, that has not been started."""
    return new_run()


@pytest.fixture
def new_subject(new_run):
    """Makes endless runs to disturb, with the arguments of new_run and an environment."""
    return lambda name="subject", settings=None, env=None: Subject(new_run, name, settings or {}, env or {})


@pytest.fixture
def subject(new_subject) -> Subject:
    """An endless run that has not been started."""
    return new_subject()
