"""model.weights = "hf://...", against a mock of the hub and beside the hub's own client."""

import hashlib
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import assert_same_tensors, launch, model_of
from huggingface_hub import hf_hub_download, scan_cache_dir
from mock_hub import FIRST, REPOSITORY, SECOND, Hub
from safetensors.numpy import load, save
from stores import own_certificate
from test_nodes import Pair
from test_weights import STILL, floats_of

NAME = f"hf://{REPOSITORY}"
FILE = "model.safetensors"
TOKEN = "hf_NotForAnyoneElse"


@pytest.fixture(scope="module")
def weights(trained) -> bytes:
    return save(floats_of(model_of(trained.tensors())))


@pytest.fixture
def hub(weights, tmp_path, monkeypatch) -> Iterator[Hub]:
    """The only hub that a launch of this test knows."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    hub = Hub({FILE: weights})
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    yield hub
    hub.close()


@pytest.fixture
def cache(tmp_path) -> Path:
    return tmp_path / "home/hub"


@pytest.fixture
def blob(cache, weights) -> Path:
    return cache / "models--some-one--tiny.net/blobs" / hashlib.sha256(weights).hexdigest()


@pytest.fixture
def run(new_run, hub):
    return new_run(settings=STILL | {"model.weights": NAME})


def check(run, name: str = NAME, **options) -> str:
    """The quickest command that reads the weights. Returns its notices and errors."""
    return run.command("check", "--set", f"model.weights={name}", **options).stderr


def assert_started_from(run, weights: bytes) -> None:
    assert_same_tensors(floats_of(model_of(run.tensors())), load(weights))


def test_a_run_starts_from_the_hub_and_never_needs_it_again(run, hub, weights, cache, tmp_path):
    assert f"fetching {NAME}" in run.train().stderr
    assert_started_from(run, weights)
    assert f'weights = "{NAME}"' in (run.folder / "run.toml").read_text()
    assert f'weights = "{NAME}"' in run.metadata()["settings"]
    assert FIRST in (run.folder / "logs/launch.log").read_text()

    shutil.rmtree(cache)
    hub.requests.clear()
    assert "model.weights" not in run.train("--set", "run.steps=2").stderr
    run.train("--from", run.checkpoint(), "--set", "run.dir=branch", "--set", "run.steps=3", cwd=tmp_path)
    run.command("eval")
    run.command("export", tmp_path / "export.safetensors")
    assert hub.requests == [] and not cache.exists()


@pytest.mark.parametrize("large", [True, False])
def test_the_cache_is_shared_with_the_hubs_own_client(run, hub, weights, cache, tmp_path, large):
    hub.large = large
    hub.store_url = hub.listen("store", "127.0.0.2")  # that client tells servers apart by host alone
    hub.commits[SECOND] = {"sub/a b.safetensors": weights}
    hub.references["refs/pr/7"] = SECOND
    wanted = {"repo_id": REPOSITORY, "filename": "sub/a b.safetensors", "revision": "refs/pr/7"}
    name = f"{NAME}@refs/pr/7/sub/a b.safetensors"
    check(run, name)
    assert Path(hf_hub_download(**wanted, cache_dir=cache, local_files_only=True)).read_bytes() == weights
    assert scan_cache_dir(cache).warnings == []

    theirs = tmp_path / "theirs"
    hf_hub_download(**wanted, cache_dir=theirs, endpoint=hub.url, token=False)

    def layout(root: Path) -> dict:
        files = [path for path in root.glob("models--*/**/*") if path.is_file()]
        return {
            path.relative_to(root): path.readlink() if path.is_symlink() else path.read_bytes()
            for path in files
        }

    assert layout(cache) == layout(theirs)
    hub.requests.clear()
    check(run, name.replace("refs/pr/7", "refs%2Fpr%2F7"), env={"HF_HUB_CACHE": theirs})
    assert [request.method for request in hub.requests] == ["HEAD"]


def test_a_branch_is_followed_and_a_commit_is_not_asked_about(run, hub, weights):
    check(run, "hf://old/name")
    check(run)
    newer = save({name: value * 2 for name, value in load(weights).items()})
    hub.commits[SECOND] = {FILE: newer}
    hub.references["main"] = SECOND
    run.train()
    assert_started_from(run, newer)
    hub.requests.clear()
    check(run, f"{NAME}@{FIRST}")
    assert hub.requests == []


def test_without_a_network_the_cache_serves(run, hub, cache):
    message = check(run, env={"HF_HUB_OFFLINE": "1"}, expect=2)
    assert NAME in message and str(cache) in message and "HF_HUB_OFFLINE forbids" in message
    assert hub.requests == []
    check(run)
    hub.requests.clear()
    check(run, env={"HF_HUB_OFFLINE": "true"})
    assert hub.requests == []
    hub.close()
    assert f"using the cached copy of {NAME}" in check(run)
    assert "check the network" in check(run, f"{NAME}@other", expect=1)


@pytest.mark.parametrize(("source", "store"), [("variable", "127.0.0.1"), ("file", "127.0.0.2")])
def test_a_token_goes_to_the_hub_alone(run, hub, cache, source, store):
    hub.store_url = hub.listen("store", store)
    hub.token = TOKEN
    hub.faults = ["busy"]
    if source == "file":
        cache.mkdir(parents=True)
        (cache.parent / "token").write_text(f"{TOKEN}\r\n", encoding="utf-16")
    done = run.train(env={"HF_TOKEN": TOKEN if source == "variable" else ""})
    assert {(r.server, r.authorization) for r in hub.requests} == {
        ("hub", f"Bearer {TOKEN}"),
        ("store", None),
    }
    assert TOKEN not in done.stdout + done.stderr
    written = [path for folder in (run.folder, cache) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in written if TOKEN.encode() in path.read_bytes()]


def test_a_gate_and_a_bad_token_are_explained(run, hub):
    hub.token = "another"
    assert f"{REPOSITORY} is gated; accept its terms on its page, then set HF_TOKEN" in check(run, expect=2)
    for token, words in {
        TOKEN: "HF_TOKEN does not open it",
        f"{TOKEN}\nA: b": "other than one token",
    }.items():
        message = check(run, env={"HF_TOKEN": token}, expect=2)
        assert words in message and TOKEN not in message


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("hf://no/such", [], "no repository no/such; check the name"),
        (f"{NAME}@v9", [], 'has no revision "v9"'),
        (NAME, ["README.md"], "no weights that Millrace reads"),
        (NAME, ["pytorch_model.bin"], "only pickles (pytorch_model.bin)"),
        (NAME, ["model-00001-of-00002.safetensors", "a.bin"], "sharded"),
        (NAME, ["a.bin", "b.safetensors", "c/d.safetensors"], ": b.safetensors, c/d.safetensors"),
        (f"{NAME}/pytorch_model.bin", ["pytorch_model.bin"], "never a pickle"),
        ("hf://resnet18", [], "write hf://OWNER/NAME"),
        ("hf://a--b/c", [], "names no repository"),
        ("https://hub.invalid/a/b", [], "write hf://OWNER/NAME"),
        (f"{NAME}@..%2F..", [], "names no revision"),
        (f"{NAME}/../../a.safetensors", [], "names no file"),
        (f"{NAME}/{FILE}@main", [], "names no file"),
        (f"{NAME}/{'a' * 300}", [], "longer than"),
    ],
)
def test_what_cannot_be_fetched_is_explained(run, hub, cache, name, files, words):
    hub.commits[FIRST] = dict.fromkeys(files, b"x")
    run.edit({"model.weights": name})
    message = run.train(expect=2).stderr
    assert "run.toml:" in message and name[:100] in message and words in message
    assert hub.downloads() == [] and not cache.exists() and not run.folder.exists()


@pytest.mark.parametrize("header", ["X-Repo-Commit", "X-Linked-ETag"])
def test_the_server_cannot_name_a_path(run, hub, cache, header):
    hub.headers = {header: "../../../" + "a" * 31}
    assert "no valid commit, checksum and size" in check(run, expect=1)
    assert not cache.parent.exists()


def test_only_the_web_is_followed(run, hub, weights, blob, tmp_path):
    (tmp_path / FILE).write_bytes(weights)
    hub.headers = {"Location": (tmp_path / FILE).as_uri()}
    assert "not safe" in check(run, expect=1)
    assert not blob.exists()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_goes_on(run, hub, weights, blob, ranges):
    hub.ranges = ranges
    hub.faults = ["busy", "cut", "busy"]
    check(run)
    assert hub.downloads() == [0, 0, len(weights) // 2, len(weights) // 2]
    assert blob.read_bytes() == weights


def test_retries_end(run, hub):
    hub.faults = ["busy"] * 100
    message = check(run, expect=1)
    assert "status 503" in message and "give the command again" in message and "signature" not in message
    assert len(hub.downloads()) == 8


def test_an_interrupted_download_goes_on_at_the_next_launch(run, hub, weights, blob):
    hub.faults = ["stall"]
    part = blob.with_suffix(".incomplete")
    job = run.start()
    job.until(lambda: part.exists() and part.stat().st_size == len(weights) // 2)
    job.process.send_signal(signal.SIGINT)
    job.wait(expect=75)
    assert f"ended by SIGINT while fetching {NAME}" in job.output() and not run.folder.exists()
    run.train()
    assert hub.downloads() == [0, len(weights) // 2]
    assert_started_from(run, weights)


def test_wrong_bytes_are_never_kept(run, hub, weights, blob):
    hub.faults = ["flip"]
    assert f"should be {blob.name}" in check(run, expect=1)
    assert list(blob.parent.iterdir()) == []
    blob.with_suffix(".incomplete").write_bytes(b"left by a crash")
    check(run)
    assert list(blob.parent.iterdir()) == [blob] and blob.read_bytes() == weights
    blob.write_bytes(weights[:100])
    check(run)
    assert blob.read_bytes() == weights


def test_a_full_disk_is_explained(run, hub, blob):
    job = run.start(prefix=("prlimit", "--fsize=4096"))
    job.wait(expect=1)
    assert "cannot write" in job.output() and "HF_HUB_CACHE" in job.output()
    hub.headers = {"X-Linked-Size": 10**17}
    assert "free; make room there" in check(run, expect=1)
    assert len(hub.downloads()) == 1 and not blob.exists()


def test_launches_at_once_share_one_download(run, new_run, hub, weights):
    hub.faults = ["stall"]
    other = new_run("other", run.settings)
    first = run.start()
    first.until(hub.downloads)
    second = other.start()
    second.wait_for_output("waiting for another process")
    hub.released.set()
    first.wait()
    second.wait()
    assert hub.downloads() == [0]
    assert_started_from(other, weights)


def test_only_node_0_fetches(run, hub, weights):
    run.edit({"run.ranks": 2})
    pair = Pair(run)
    jobs = pair.start(0), pair.start(1)
    assert [job.wait() for job in jobs] == [0, 0]
    assert [request.method for request in hub.requests].count("HEAD") == 1
    assert_started_from(run, weights)


def test_init_fetches_nothing(hub, dataset, tmp_path):
    launch("init", "classify", tmp_path / "new", "--data", dataset, "--set", f"model.weights={NAME}")
    assert f'weights = "{NAME}"' in (tmp_path / "new/run.toml").read_text()
    assert hub.requests == []


def test_a_proxy_is_used(run, hub):
    hub.large = False
    check(run, env={"HF_ENDPOINT": hub.store_url, "http_proxy": hub.url})
    assert {request.server for request in hub.requests} == {"hub"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl command")
def test_certificates_are_checked(run, hub, weights, tmp_path, monkeypatch):
    certificate, tls = own_certificate(tmp_path)
    secure = Hub({FILE: weights}, tls)
    monkeypatch.setenv("HF_ENDPOINT", secure.url)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    try:
        assert "is not trusted" in check(run, expect=1)
        secure.headers = {"Location": hub.store_url}
        assert "not safe" in check(run, env={"CURL_CA_BUNDLE": certificate}, expect=1)
        secure.headers = {}
        check(run, env={"SSL_CERT_FILE": certificate})
    finally:
        secure.close()
