"""Shards, and a bucket that is far away.

The bucket is a few lines that answer ranged reads after a delay and check no signature. A real S3 server
needs more of the processor than the loader does, and on a small machine would be what is measured.
"""

import asyncio
import contextlib
import multiprocessing
import os
import re
import socket
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest import mock

SHARD_SAMPLES = 100
NO_OBJECTS = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def write_plain_tar(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    """Unlike TarFile, it keeps nothing for each member."""
    with path.open("wb") as file:
        for name, contents in members:
            header = tarfile.TarInfo(name)
            header.size = len(contents)
            file.write(
                header.tobuf(tarfile.USTAR_FORMAT) + contents + bytes(-len(contents) % tarfile.BLOCKSIZE)
            )
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def write_shards(photos: Path, folder: Path) -> str:
    """Of class folders of JPEG files, by the webdataset library. Returns the pattern of their names."""
    import webdataset

    folder.mkdir(parents=True)
    classes = sorted(path for path in photos.iterdir() if path.is_dir())
    with webdataset.ShardWriter(f"{folder}/%04d.tar", maxcount=SHARD_SAMPLES, verbose=0) as writer:
        for label, path in (
            (label, path) for label, kind in enumerate(classes) for path in sorted(kind.iterdir())
        ):
            writer.write({"__key__": f"{writer.total:08}", "jpg": path.read_bytes(), "cls": label})
        return f"{{0000..{writer.shard - 1:04}}}.tar"


class Connection(asyncio.Protocol):
    def __init__(self, objects: dict[bytes, bytes], delay: float) -> None:
        self.objects = objects
        self.delay = delay
        self.request = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.request += data
        if self.request.endswith(b"\r\n\r\n"):
            asyncio.get_running_loop().call_later(self.delay, self.answer, self.request)
            self.request = b""

    def answer(self, request: bytes) -> None:
        path = request.split(maxsplit=2)[1]
        wanted = re.search(rb"bytes=(\d+)-(\d+)", request)
        head, body = (b"200 OK", NO_OBJECTS) if b"?" in path else (b"404 Not Found", b"")
        if wanted and (contents := self.objects.get(path)):
            body = contents[int(wanted[1]) : int(wanted[2]) + 1]
            head = b'206 Partial\r\nETag: "1"\r\nContent-Range: bytes %s-%s/%d' % (
                wanted[1],
                wanted[2],
                len(contents),
            )
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body))


def serve(listener: socket.socket, root: Path, delay: float) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    objects = {f"/{path.relative_to(root)}".encode(): path.read_bytes() for path in root.glob("*/*")}
    loop = asyncio.new_event_loop()
    loop.run_until_complete(
        loop.create_server(lambda: Connection(objects, delay), sock=listener, backlog=1024)
    )
    loop.run_forever()


@contextlib.contextmanager
def distant_bucket(root: Path, delay: float) -> Iterator[None]:
    """Meanwhile, each folder in `root` is a bucket for the processes that this one starts."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.get_context("fork").Process(target=serve, args=(listener, root, delay))
        server.start()
        variables = {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": "bench",
            "AWS_SECRET_ACCESS_KEY": "bench",
            "AWS_SESSION_TOKEN": "",
            "MILLRACE_DATA_CACHE": str(root.with_name("cache")),
            "no_proxy": "*",
        }
        try:
            with mock.patch.dict(os.environ, variables):
                yield
        finally:
            server.kill()
            server.join()
