"""Puts a recipe's data where chaos.py is to read it from: in a zip file, in a tar file on a flaky web
server, or loose in a flaky bucket. Mirrors go to that bucket too, and otherwise to a folder."""

import contextlib
import random
import shutil
from pathlib import Path

from stores import Bucket, Server, aws_environment, flaky, from_folder, from_port, seaweed

PLACES = ("loose", "zip", "web", "bucket")


class Placement:
    def __init__(self, place: str, root: Path, settings: dict, servers: contextlib.ExitStack):
        data = root / "data"
        self.mirrors = root / "mirrors"
        self.environment = {"MILLRACE_DATA_CACHE": root / "cache"}
        where = data
        if place == "zip":
            where = shutil.make_archive(root / "all", "zip", data)
        elif place == "web":
            shutil.make_archive(root / "all", "tar", data)
            where = f"{self.serve(from_folder(root), root, servers)}/all.tar"
        elif place == "bucket":
            (root / "seaweed").mkdir()
            bucket = Bucket(servers.enter_context(seaweed(root / "seaweed")), "chaos")
            self.serve(from_port(bucket.port), root, servers)
            where, self.mirrors = bucket.put_folder(data), f"{bucket.url}/mirrors"
        paths = {key: settings[key] for key in ("data.train", "data.val") if key in settings}
        self.settings = {key: f"{where}/{path.relative_to(data)}" for key, path in paths.items()}

    def serve(self, backend, root: Path, servers: contextlib.ExitStack) -> str:
        server = servers.enter_context(Server(backend))
        server.mischief = flaky(random.Random(0), chance=0.05)
        self.environment = aws_environment(root, server.url)
        return server.url
