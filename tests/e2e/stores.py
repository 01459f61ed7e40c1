"""Places for data and mirrors, all on loopback: SeaweedFS as a real S3 server, and a web server that can
misbehave or stand in front of it."""

import contextlib
import http.client
import io
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import tarfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import botocore.config
import botocore.exceptions
import botocore.session
import webdataset
from harness import DEADLINE, wait_for

KEY, SECRET, BUCKET = "AKIDMILLRACETEST", "s3cr3t/of+the/tests0123456789", "bucket"
WEED = shutil.which(os.environ.get("WEED", "weed"))
NO_SEAWEED = "SeaweedFS is not installed; put its `weed` on the PATH, or name it in WEED"


def write_tar(path: Path, members: dict[str, bytes], **options) -> Path:
    with tarfile.open(path, "w", **options) as archive:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return path


def files_under(root: Path) -> dict[str, bytes]:
    paths = [Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names]
    return {str(path.relative_to(root)): path.read_bytes() for path in sorted(paths)}


def write_shards(folders: Path, pattern: Path, per_shard: int = 16) -> None:
    """Class folders, by the webdataset library. Keys are the images' names; classes are numbers."""
    classes = sorted(os.listdir(folders))
    pattern.parent.mkdir(parents=True, exist_ok=True)
    with webdataset.ShardWriter(str(pattern), maxcount=per_shard, verbose=0) as writer:
        for name, contents in files_under(folders).items():
            writer.write(
                {"__key__": name.partition(".")[0], "jpg": contents, "cls": classes.index(name.split("/")[0])}
            )


# ---- A real S3 server ----


class Bucket:
    """A prefix of its own for one test."""

    def __init__(self, port: int, prefix: str):
        self.port = port
        self.prefix = prefix
        self.url = f"s3://{BUCKET}/{prefix}"
        self.client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}),
        )

    def put(self, name: str, contents: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}", Body=contents)

    def put_folder(self, root: Path) -> str:
        files = files_under(root)
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(self.put, files, files.values()))
        return self.url

    def get(self, name: str) -> bytes:
        return self.client.get_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")["Body"].read()

    def names(self) -> list[str]:
        found = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{self.prefix}/").get("Contents", [])
        return [item["Key"].removeprefix(f"{self.prefix}/") for item in found]

    def open_uploads(self) -> list[dict]:
        return self.client.list_multipart_uploads(Bucket=BUCKET, Prefix=f"{self.prefix}/").get("Uploads", [])


@contextlib.contextmanager
def seaweed(folder: Path) -> Iterator[int]:
    """Gives the port of its S3 gateway, which has one bucket and checks signatures."""
    names = [f"-{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in names]
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    words = [WEED, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    words += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=1000",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
    ]
    words += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    words += [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log)
    first = Bucket(ports[0], "first")

    def takes_files() -> bool:
        assert server.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            first.put("file", b"contents")
            first.put("next", b"contents")  # once it has a volume, it warms up for a quarter of a minute
            return True
        with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            first.client.create_bucket(Bucket=BUCKET)
        time.sleep(0.2)
        return False

    try:
        wait_for(takes_files, "SeaweedFS")
        yield ports[0]
    finally:
        server.kill()
        server.wait()


# ---- A server of our own ----


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # in lower case
    body: bytes


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""
    cut: bool = False  # the connection closes half way through the body


Backend = Callable[[Request], Reply]


def refusal(status: int, code: str, **headers: str) -> Reply:
    """S3's errors repeat what was sent."""
    return Reply(
        status, headers, f"<Error><Code>{code}</Code><Message>{KEY} {SECRET}</Message></Error>".encode()
    )


def from_folder(root: Path) -> Backend:
    def answer(request: Request) -> Reply:
        path = root / unquote(request.path).lstrip("/")
        if not path.is_file():
            return Reply(404, {})
        contents = path.read_bytes()
        headers = {"ETag": f'W/"{path.stat().st_mtime_ns}"'}
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))):
            return Reply(200, headers, contents)
        first, last = int(wanted[1]), min(int(wanted[2]), len(contents) - 1)
        if first > last:
            return Reply(416, {"Content-Range": f"bytes */{len(contents)}"})
        headers["Content-Range"] = f"bytes {first}-{last}/{len(contents)}"
        return Reply(206, headers, contents[first : last + 1])

    return answer


def from_port(port: int) -> Backend:
    """The Host header stays, since it is signed."""

    def answer(request: Request) -> Reply:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as upstream:
            upstream.request(request.method, request.path, request.body or None, request.headers)
            response = upstream.getresponse()
            own = ("content-length", "transfer-encoding", "connection")
            headers = {name: value for name, value in response.getheaders() if name.lower() not in own}
            return Reply(response.status, headers, response.read())

    return answer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        reply = self.server.take(request)
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if reply.cut else reply.body)
        self.close_connection = reply.cut

    do_GET = do_PUT = do_POST = do_DELETE = respond


class Server(ThreadingHTTPServer):
    """`mischief` may be set at any time. It gets each request and the backend, and answers in its place."""

    request_queue_size = 1024

    def __init__(self, backend: Backend, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.backend = backend
        self.mischief: Callable[[Request, Backend], Reply] | None = None
        self.requests: list[Request] = []
        self.bytes_sent = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def take(self, request: Request) -> Reply:
        self.requests.append(request)
        mischief = self.mischief
        reply = mischief(request, self.backend) if mischief else self.backend(request)
        with self.lock:
            self.bytes_sent += len(reply.body)
        return reply

    def handle_error(self, request, client_address) -> None:
        """Clients are killed on purpose."""

    def __exit__(self, *details) -> None:
        self.shutdown()
        super().__exit__(*details)


def flaky(dice, chance: float = 0.3) -> Callable[[Request, Backend], Reply]:
    """Delays, answers 503, or does the work and then cuts the answer short."""

    def mischief(request: Request, backend: Backend) -> Reply:
        blow = dice.choice(["delay", "refuse", "cut"]) if dice.random() < chance else None
        if blow == "refuse":
            return refusal(503, "SlowDown")
        time.sleep(dice.uniform(0, 0.05) if blow == "delay" else 0)
        reply = backend(request)
        return Reply(reply.status, reply.headers, reply.body or b"lost", cut=True) if blow == "cut" else reply

    return mischief


def own_certificate(folder: Path) -> tuple[Path, ssl.SSLContext]:
    """For 127.0.0.1, and what a server needs to present it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, timeout=DEADLINE)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate, tls


def aws_environment(folder: Path, endpoint: str) -> dict[str, str]:
    """It leaves nothing to the user's own files, and no request can go beyond the endpoint."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
        "AWS_CONFIG_FILE": str(folder / "config"),
        "MILLRACE_DATA_CACHE": str(folder / "cache"),
        "no_proxy": "*",
    }
