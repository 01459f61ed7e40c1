"""Data on servers: what is asked for, what is kept, and what happens when they fail."""

import json
import os
import random
import re
import shutil
import signal
import threading
from pathlib import Path

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from detection import make_scenes
from harness import ENDLESS, FORMATS, assert_same_tensors, launch, make_class_folders
from loader_driver import photo
from stores import (
    KEY,
    SECRET,
    Reply,
    files_under,
    flaky,
    from_folder,
    own_certificate,
    refusal,
    write_shards,
    write_tar,
)

UNCACHED = {"data.cache": "off", "data.disk_cache": "off"}
AWKWARD_NAMES = ["a b.jpg", "a+b=c&d.jpg", "100%.jpg", "é#1?.jpg", "it's (x)~*.jpg"]


@pytest.fixture
def shards(web, dataset, tmp_path) -> dict:
    for split in ("train", "val"):
        write_shards(dataset / split, tmp_path / f"site/{split}-%d.tar")
    return {"data.train": f"{web.url}/train-{{0..2}}.tar", "data.val": f"{web.url}/val-0.tar"}


def bytes_on_disk(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.iterdir() if path.name != "ledger")


def test_a_flaky_bucket_gives_the_bits_of_local_files_and_sees_the_only_secrets(
    trained, new_run, bucket, proxy, dataset
):
    bucket.put_folder(dataset)
    proxy.mischief = flaky(random.Random(1))
    run = new_run(settings={"data.train": f"{bucket.url}/train", "data.val": f"{bucket.url}/val/"})
    done = run.train("--set", "data.disk_cache=off")
    assert_same_tensors(run.tensors(), trained.tensors())
    assert run.metadata()["index_hash"] == trained.metadata()["index_hash"]
    written = b"".join(files_under(run.folder).values()) + (done.stdout + done.stderr).encode()
    assert SECRET.encode() not in written and KEY.encode() not in written


def test_listings_are_paged_and_any_name_is_signed_as_the_aws_library_signs_it(
    data, bucket, proxy, monkeypatch
):
    data.add(*(f"train/{kind}/{name}" for kind in ("a", "b +%") for name in AWKWARD_NAMES))
    bucket.put_folder(data.root)
    bucket.put("train/empty/", b"")

    def in_small_pages(request, backend):
        """The signature covers the query, so the proxy signs the new one."""
        if "list-type" in request.path and "max-keys" not in request.path:
            asked = AWSRequest("GET", f"{proxy.url}{request.path}&max-keys=3")
            S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(asked)
            headers = {name.lower(): value for name, value in asked.headers.items()} | {
                "host": request.headers["host"]
            }
            request = type(request)("GET", f"{request.path}&max-keys=3", headers, b"")
        return backend(request)

    proxy.mischief = in_small_pages
    assert data.drive("train", 2, data_train=f"{bucket.url}/train") == data.drive("train", 2)
    assert sum("continuation-token" in request.path for request in proxy.requests) >= 3

    monkeypatch.setenv("AWS_SESSION_TOKEN", "token/" * 300)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    proxy.mischief = lambda request, backend: refusal(403, "InvalidToken")
    data.refusal(data_train=f"{bucket.url}/train")
    assert proxy.requests[-1].headers["x-amz-security-token"] == "token/" * 300
    for request in proxy.requests:
        region, names, signature = re.search(
            r"/\d+/(.*)/s3/aws4_request,SignedHeaders=(.*),Signature=(.*)", request.headers["authorization"]
        ).groups()
        asked = AWSRequest(
            "GET", proxy.url + request.path, {name: request.headers[name] for name in names.split(";")}
        )
        asked.context["timestamp"] = request.headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(KEY, SECRET), "s3", region)
        assert (
            signer.signature(signer.string_to_sign(asked, signer.canonical_request(asked)), asked)
            == signature
        )


def test_the_annotations_in_a_bucket_are_fetched_many_at_once(data, bucket, proxy):
    make_scenes(data.root, "train", 60, seed=1)
    bucket.put_folder(data.root)
    late = threading.Barrier(10)
    seen = []

    def gather(request, backend):
        seen.append(request)
        if request.path.endswith(".xml") and "train05" in request.path:
            late.wait(60)
        return backend(request)

    proxy.mischief = gather
    settings = {"run_task": "detect", "data_size": 64, "data_train": f"{bucket.url}/Annotations"}
    assert len(data.index(**settings)["train"]) > 50 and not late.broken
    seen.clear()
    data.index(**settings)
    assert not [request for request in seen if request.path.endswith(".xml")]


def test_the_keys_come_from_the_usual_files(data, serve, tmp_path, monkeypatch):
    server = serve(lambda request: refusal(403, "AccessDenied"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "no keys were found" in data.refusal(data_train="s3://bucket/train")
    assert "authorization" not in server.requests[-1].headers

    profiles = (
        "\ufeff[default]\r\naws_access_key_id=FIRST\r\naws_secret_access_key=1\r\n\r\n# note\r\n[ work ]\r\n"
    )
    (tmp_path / "credentials").write_text(
        profiles + "AWS_ACCESS_KEY_ID = SECOND \r\naws_secret_access_key = a=b\r\n"
    )
    (tmp_path / "config").write_text("[profile work]\nregion = eu-north-1\n[profile sso]\nsso_session = x\n")
    for profile, credential in {"": r"FIRST/\d+/us-east-1/", "work": r"SECOND/\d+/eu-north-1/"}.items():
        monkeypatch.setenv("AWS_PROFILE", profile)
        assert "what the bucket allows" in data.refusal(data_train="s3://bucket/train")
        assert re.search(credential, server.requests[-1].headers["authorization"])
    for profile, words in {
        "sso": "aws configure export-credentials",
        "wrok": 'AWS_PROFILE is "wrok"',
    }.items():
        monkeypatch.setenv("AWS_PROFILE", profile)
        assert words in data.refusal(data_train="s3://bucket/train")


def test_a_bucket_in_another_region_is_followed(data, serve, dataset, tmp_path):
    (tmp_path / "site/bucket").mkdir(parents=True)
    write_tar(tmp_path / "site/bucket/data.tar", files_under(dataset))
    server = serve(from_folder(tmp_path / "site"))
    server.mischief = lambda request, backend: (
        backend(request)
        if "/eu-west-3/" in request.headers["authorization"]
        else refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-3"})
    )
    assert len(data.index(data_train="s3://bucket/data.tar/val")["train"]) == 15


def test_mistakes_with_a_bucket_are_explained(data, bucket, monkeypatch):
    assert "does not exist; set data.train" in data.refusal(data_train=f"{bucket.url}/train")
    assert "NoSuchBucket; check the bucket's name" in data.refusal(data_train="s3://other/train")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "check AWS_SECRET_ACCESS_KEY" in data.refusal(data_train=f"{bucket.url}/train")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "one\nX-Header: two")
    assert "one bare word" in data.refusal(data_train=f"{bucket.url}/train") and "two" not in data.messages


@pytest.mark.parametrize(
    "address", ["{}/a.tar?signature=hunter2", "http://me:hunter2@127.0.0.1/a.tar", "s3://me:hunter2@b/a"]
)
def test_an_address_with_a_secret_is_refused_unrepeated(new_run, trained, web, tmp_path, address):
    address = address.format(web.url)
    run = new_run(settings={"data.train": address})
    for done in (
        run.train(expect=2),
        trained.command("eval", "--data", address, expect=2),
        trained.command("predict", address, "--out", tmp_path / "out", expect=2),
        launch("init", "classify", tmp_path / "new", "--data", address, expect=2),
    ):
        assert "no password or query" in done.stderr and "hunter2" not in done.stderr
    assert not web.requests and not run.folder.exists()


def test_mistakes_with_a_web_server_are_explained(data, web, tmp_path):
    write_tar(tmp_path / "site/data.tar", {f"{number}.jpg": bytes(200_000) for number in range(3)})
    assert "cannot be listed" in data.refusal(data_train=f"{web.url}/train")
    assert "date.tar does not exist" in data.refusal(data_train=f"{web.url}/date.tar")
    web.mischief = lambda request, backend: Reply(200, {"Content-Type": "text/html"}, b"<p>Log in")
    assert "answers with a web page" in data.refusal(data_train=f"{web.url}/data.tar")
    web.mischief = lambda request, backend: Reply(200, {}, (tmp_path / "site/data.tar").read_bytes())
    assert "cannot send a part of a file" in data.refusal(data_train=f"{web.url}/data.tar")
    web.mischief = lambda request, backend: Reply(302, {"Location": request.path})
    assert "circular" in data.refusal(data_train=f"{web.url}/data.tar")


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl command")
def test_certificates_are_checked(data, serve, dataset, tmp_path, monkeypatch):
    write_shards(dataset / "train", tmp_path / "site/bucket/%d.tar")
    certificate, tls = own_certificate(tmp_path)
    plain, secure = serve(from_folder(tmp_path / "site")), serve(from_folder(tmp_path / "site"), tls)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    places = {"AWS_CA_BUNDLE": "s3://bucket/0.tar", "SSL_CERT_FILE": f"{secure.url}/bucket/0.tar"}
    for variable, place in places.items():
        assert "is not trusted" in data.refusal(data_train=place)
        monkeypatch.setenv(variable, str(certificate))
        assert (
            json.loads(data.drive("check", "", data_train=place, run_task="compress", data_size=64))[
                "decoded"
            ]
            == 16
        )
    secure.mischief = lambda request, backend: Reply(302, {"Location": plain.url + request.path})
    assert "unsafe" in data.refusal(data_train=place) and not plain.requests


def test_a_list_on_a_web_server_may_have_any_names_and_be_redirected(data, web, tmp_path):
    data.add(*(f"images/{name}" for name in AWKWARD_NAMES))
    data.write("list.csv", "path,label\n" + "".join(f"{name},{len(name) % 2}\n" for name in AWKWARD_NAMES))
    shutil.copytree(data.root, tmp_path / "site/real")
    web.mischief = lambda request, backend: (
        Reply(302, {"Location": request.path.replace("/my%20data/", "/real/")})
        if request.path.startswith("/my%20data/")
        else backend(request)
    )
    local = data.drive("train", 2, data_train="list.csv")
    assert data.drive("train", 2, data_train=f"{web.url}/my%20data/list.csv") == local
    assert data.drive("train", 2, data_train="list.csv", data_images=f"{web.url}/my data/images") == local


def test_a_server_that_fails_while_the_data_is_listed_makes_no_sample_go_missing(data, web, tmp_path):
    data.add("1.jpg", "2.jpg", "3.jpg")
    data.write("list.csv", "path,label\n1.jpg,a\n2.jpg,b\n3.jpg,b\n")
    shutil.copytree(data.root, tmp_path / "site", dirs_exist_ok=True)
    web.mischief = lambda request, backend: Reply(500, {}) if request.path == "/3.jpg" else backend(request)
    data.drive("index", expect=1, data_train=f"{web.url}/list.csv", run_outage_seconds=0.2)
    assert "3.jpg: the server answers 500" in data.messages


def test_nothing_is_fetched_twice(data, web, shards, tmp_path):
    settings = {"data_train": shards["data.train"], "data_batch": 8}
    first = data.drive("train", 12, **settings)
    assert web.bytes_sent == sum(path.stat().st_size + 1 for path in (tmp_path / "site").glob("train-*"))
    web.bytes_sent = 0
    assert data.drive("train", 12, **settings) == first
    assert web.bytes_sent == 3  # each shard is asked for its first byte, and so for its version

    shutil.rmtree(tmp_path / "cache/blocks-1")
    web.bytes_sent = 0
    data.index(**settings)
    assert web.bytes_sent == 3


def test_a_damaged_or_outdated_cache_is_not_believed(data, web, shards, dataset, tmp_path):
    settings = {"data_train": shards["data.train"], "data_batch": 8}
    first = data.drive("train", 6, **settings)
    for path in (tmp_path / "cache").glob("*/*"):
        path.write_bytes(bytes(byte ^ (at % 997 == 40) for at, byte in enumerate(path.read_bytes())))
    assert data.drive("train", 6, **settings) == first

    write_shards(make_class_folders(tmp_path / "other", per_class=16, seed=9), tmp_path / "site/train-%d.tar")
    assert data.drive("train", 6, **settings) == data.drive(
        "train", 6, data_train=tmp_path / "other", data_batch=8
    )


def test_the_cache_keeps_its_bound_and_makes_room_for_new_data(data, web, tmp_path):
    photo(300, 300).save(tmp_path / "photo.png")
    for name in ("old", "new"):
        members = {
            f"{number % 2}/{number}.png": (tmp_path / "photo.png").read_bytes() for number in range(12)
        }
        shutil.make_archive(tmp_path / "site" / name, "zip", write_folder(tmp_path / name, members))
    size = (tmp_path / "site/new.zip").stat().st_size

    def read(name: str, bound: float) -> int:
        web.bytes_sent = 0
        data.drive("check", "", data_train=f"{web.url}/{name}.zip", data_disk_cache=int(bound * size))
        assert bound * size / 2 < bytes_on_disk(tmp_path / "cache/blocks-1") <= bound * size
        return web.bytes_sent

    read("old", 0.5)
    assert read("old", 0.5) > 0
    read("old", 1.5)
    assert read("old", 1.5) == 1
    read("new", 1.5)
    assert read("new", 1.5) == 1


def write_folder(root: Path, members: dict[str, bytes]) -> Path:
    for name, contents in members.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents)
    return root


def test_a_cache_that_cannot_be_written_costs_only_a_notice(data, shards, dataset, tmp_path):
    (tmp_path / "cache").touch()
    ours = data.drive("train", 3, data_train=shards["data.train"])
    assert data.messages.count("MILLRACE_DATA_CACHE") == 1
    assert ours == data.drive("train", 3, data_train=dataset / "train")


@pytest.mark.parametrize("reader", ["auto", "pread"])
def test_many_requests_are_in_flight(data, web, shards, reader):
    settings = {"data_train": shards["data.train"], "data_disk_cache": "off", "data_reader": reader}
    data.index(**settings)
    crowd = threading.Event()
    waiting = []

    def hold(request, backend):
        if request.headers["range"] != "bytes=0-0":
            waiting.append(request)
            if len(waiting) >= 96:
                crowd.set()
            assert crowd.wait(60)
        return backend(request)

    web.mischief = hold
    data.drive("train", 1, **settings)
    assert crowd.is_set()


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("outage", "answers 503 SlowDown"),
        ("change", "train-1.tar has changed"),
        ("deletion", "has been deleted"),
    ],
)
def test_a_failure_ends_the_run_with_a_checkpoint_that_goes_on_exactly(
    new_run, web, shards, tmp_path, event, words
):
    run = new_run(settings=ENDLESS | UNCACHED | shards | {"run.outage_seconds": 0.5})
    job = run.start()
    run.wait_for_step(3)
    shard = tmp_path / "site/train-1.tar"
    contents = shard.read_bytes()
    if event == "outage":
        web.mischief = lambda request, backend: refusal(503, "SlowDown")
    else:
        (os.utime if event == "change" else os.unlink)(shard)
    job.wait(expect=1)
    assert words in job.output() and "bad sample" not in job.output() and SECRET not in job.output()

    web.mischief = None
    shard.write_bytes(contents)
    step = int(run.metadata()["step"])
    assert step >= 3
    calm = new_run("calm", ENDLESS)
    for each in (run, calm):
        each.train("--stop-at", step + 2)
    assert_same_tensors(run.weights(), calm.weights())


def test_a_run_stops_at_once_during_an_outage(new_run, web, shards):
    run = new_run(
        settings=ENDLESS | UNCACHED | shards | {"run.outage_seconds": 1000, "run.grace_seconds": 1000}
    )
    job = run.start()
    run.wait_for_step(3)
    web.mischief = lambda request, backend: Reply(503, {"Retry-After": "900"})
    job.until(lambda: run.stage("trainer.0")["waits_for"] == "loader", "the batches to run out")
    os.kill(job.pid, signal.SIGTERM)
    job.wait(expect=75)
    assert json.loads((run.folder / "status.json").read_text())["checkpoint_step"] >= 3


def test_the_first_format_of_the_cache_is_still_used(data, serve, tmp_path):
    """It holds a shard of two images, of which the server now gives the first byte and no more."""
    shutil.copytree(FORMATS / "cache-1", tmp_path / "cache")
    first_byte = Reply(206, {"ETag": '"1"', "Content-Range": "bytes 0-0/5120"}, b"a")
    serve(lambda request: first_byte if request.headers["range"] == "bytes=0-0" else Reply(404, {}))
    assert data.labels(data_train="s3://bucket/0.tar") == {"a.pgm": ["0"], "b.pgm": ["1"]}
    assert json.loads(data.drive("check", "", data_train="s3://bucket/0.tar"))["decoded"] == 2
