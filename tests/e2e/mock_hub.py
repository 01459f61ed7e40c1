"""A hub of one repository, on loopback. Like the real one, it has a second server for large files."""

import hashlib
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPOSITORY = "some-one/tiny.net"
FIRST, SECOND = "1" * 40, "2" * 40


@dataclass
class Request:
    server: str  # "hub" or "store"
    method: str
    path: str
    authorization: str | None
    start: int


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code: int, headers: dict | None = None, body: bytes = b"", sent: int | None = None):
        self.send_response(code)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        path = urlsplit(self.path).path
        self.server.serve(
            self, Request(self.server.role, self.command, path, self.headers["Authorization"], start)
        )

    do_HEAD = do_GET


class Hub:
    """Tests change its fields to change its behaviour."""

    def __init__(
        self, files: dict[str, bytes], tls: ssl.SSLContext | None = None, repository: str = REPOSITORY
    ):
        self.repository = repository
        self.commits = {FIRST: files}
        self.references = {"main": FIRST}
        self.token: str | None = None  # what opens the gate, if there is one
        self.large = True  # whether files are in the store, or in git
        self.ranges = True
        self.headers: dict = {}  # in place of the true ones
        self.faults: list[str] = []  # of the next downloads: "busy", "cut", "stall" or "flip"
        self.released = threading.Event()  # ends a stall
        self.requests: list[Request] = []
        self.servers: list[ThreadingHTTPServer] = []
        self.url = self.listen("hub", "127.0.0.1", tls)
        self.store_url = self.listen("store", "127.0.0.1", tls)

    def listen(self, role: str, host: str, tls: ssl.SSLContext | None = None) -> str:
        server = ThreadingHTTPServer((host, 0), Handler)
        server.role, server.serve = role, {"hub": self.serve_hub, "store": self.serve_store}[role]
        server.handle_error = lambda *_: None  # clients hang up on purpose
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://{host}:{server.server_port}"

    def close(self) -> None:
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self) -> list[int]:
        """The byte at which each began."""
        return [request.start for request in self.requests if request.server == "store"]

    def serve_hub(self, handler: Handler, request: Request) -> None:
        self.requests.append(request)
        if request.path.startswith("/old/name/"):
            return handler.answer(307, {"Location": request.path.replace("old/name", self.repository)})
        owner, name, verb, revision, *file = map(
            unquote, request.path.removeprefix("/api/models").split("/")[1:]
        )
        commit = self.references.get(revision, revision)
        if f"{owner}/{name}" != self.repository:
            return handler.answer(401, {"X-Error-Code": "RepoNotFound"})
        if self.token and request.authorization != f"Bearer {self.token}":
            return handler.answer(403 if request.authorization else 401, {"X-Error-Code": "GatedRepo"})
        if commit not in self.commits:
            return handler.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            siblings = [{"rfilename": file} for file in self.commits[commit]]
            return handler.answer(200, body=json.dumps({"siblings": siblings}).encode())
        return self.serve_file(handler, commit, "/".join(file))

    def serve_file(self, handler: Handler, commit: str, file: str) -> None:
        data = self.commits[commit].get(file)
        headers = {"X-Repo-Commit": commit}
        if data is None:
            return handler.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        if not self.large:
            etag = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            return handler.answer(200, headers | {"ETag": f'W/"{etag}"'} | self.headers, data)
        etag = hashlib.sha256(data).hexdigest()
        headers |= {"X-Linked-ETag": f'"{etag}"', "X-Linked-Size": len(data)}
        return handler.answer(
            302, headers | {"Location": f"{self.store_url}/{etag}?signature=s"} | self.headers
        )

    def serve_store(self, handler: Handler, request: Request) -> None:
        self.requests.append(request)
        everything = (data for files in self.commits.values() for data in files.values())
        data = next(data for data in everything if hashlib.sha256(data).hexdigest() == request.path[1:])
        fault = self.faults.pop(0) if self.faults else None
        if fault == "busy":
            return handler.answer(503, {"Retry-After": 0})
        start = request.start if self.ranges else 0
        body = data[start:-1] + bytes([data[-1] ^ (fault == "flip")])
        headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        sent = len(body) // 2 if fault in ("cut", "stall") else None
        handler.answer(206 if start else 200, headers, body, sent)
        if fault == "stall":
            self.released.wait()
            handler.wfile.write(body[sent:])
        return None
