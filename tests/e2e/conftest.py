"""Fixtures of the end-to-end tests; the helpers themselves are in harness.py."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import EMULATION, SANITIZED, Run, make_class_folders
from loader_driver import Data
from stores import NO_SEAWEED, WEED, Bucket, Server, aws_environment, from_folder, from_port, seaweed
from subject import Subject


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("heavy") and SANITIZED:
        pytest.skip("it computes for minutes under a sanitizer")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Class folders under train/ (48 images) and val/ (15), shared by all tests: do not change them."""
    root = tmp_path_factory.mktemp("dataset")
    make_class_folders(root / "train", per_class=16, seed=1)
    make_class_folders(root / "val", per_class=5, seed=2)
    return root


@pytest.fixture(scope="session")
def splits(dataset: Path) -> dict:
    """The settings that name it."""
    return {"data.train": dataset / "train", "data.val": dataset / "val"}


@pytest.fixture(scope="session")
def trained(tmp_path_factory: pytest.TempPathFactory, splits: dict) -> Run:
    """The tiny run, finished in one go and shared: do not change it. Other tasks' tests have their own."""
    run = Run(tmp_path_factory.mktemp("trained"), "trained", splits)
    run.train()
    return run


@pytest.fixture(scope="session")
def emulation(tmp_path_factory: pytest.TempPathFactory) -> dict:
    """The environment in which run.device = "cuda" means the host emulation.

    Its cache is shared, so the self-test of a first launch runs once for each precision."""
    if not (EMULATION / "millrace-cuda.so").exists():
        pytest.skip("`make emulation` has not built it; that needs the CUDA Toolkit, cuDNN and NCCL")
    return {"MILLRACE_CUDA_DIR": EMULATION, "XDG_CACHE_HOME": tmp_path_factory.mktemp("cache")}


@pytest.fixture
def data(tmp_path: Path) -> Data:
    """An empty folder for the loader's driver. It has no siblings, in which the loader would look too."""
    (tmp_path / "data").mkdir()
    return Data(tmp_path / "data")


@pytest.fixture
def new_run(tmp_path: Path, splits: dict) -> Iterator:
    """Makes tiny runs: new_run("name", {"run.steps": 7}). Whatever they leave running is killed."""
    runs: list[Run] = []

    def make(name: str = "run", settings: dict | None = None) -> Run:
        runs.append(Run(tmp_path, name, splits | (settings or {})))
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
def held_validation(tmp_path: Path) -> tuple[dict, str]:
    """Settings, and a fault that holds up their validation at a file which a launch does not review."""
    val = make_class_folders(tmp_path / "val", per_class=22)
    return {"data.val": val, "data.reader": "pread"}, "loader open */val/blue/000.jpg hold 0"


@pytest.fixture
def subject(new_subject) -> Subject:
    """An endless run that has not been started."""
    return new_subject()


@pytest.fixture
def serve(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator:
    """Starts servers of stores.py. The latest is the endpoint of s3://, and the cache is tmp_path/cache."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with contextlib.ExitStack() as servers:

        def start(backend, tls=None) -> Server:
            server = servers.enter_context(Server(backend, tls))
            for name, value in aws_environment(tmp_path, server.url).items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture
def web(serve, tmp_path: Path) -> Server:
    """Serves tmp_path/site."""
    (tmp_path / "site").mkdir()
    return serve(from_folder(tmp_path / "site"))


@pytest.fixture(scope="session")
def seaweed_port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    if not WEED:
        pytest.skip(NO_SEAWEED)
    with seaweed(tmp_path_factory.mktemp("seaweed")) as port:
        yield port


@pytest.fixture
def proxy(serve, seaweed_port: int) -> Server:
    """What s3:// goes through on its way to SeaweedFS."""
    return serve(from_port(seaweed_port))


@pytest.fixture
def bucket(proxy: Server, seaweed_port: int) -> Bucket:
    return Bucket(seaweed_port, uuid.uuid4().hex)
