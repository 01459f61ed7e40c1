"""Reads a run folder as TensorBoard does, through each of its two readers.

Both give {tag: [(step, value), ...]} for one plug-in. A scalar is a float, a text a string, a picture the
bytes of its PNG, and a histogram a list of [left, right, count].
"""

import subprocess
import tempfile
from pathlib import Path

import grpc
import numpy as np
import tensorboard_data_server
from harness import read_metrics, wait_for
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.context import RequestContext
from tensorboard.data import grpc_provider

PLUGINS = ("scalars", "images", "histograms", "text", "hparams")
EVERY_POINT = 10**6
RUN = "."


class Reader:
    """Each read goes on from where the one before ended, as in a TensorBoard that is left running."""

    def __init__(self, provider):
        self.provider = provider

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def reload(self) -> None:
        raise NotImplementedError

    def read(self, plugin: str = "scalars", *, reload: bool = True) -> dict[str, list]:
        if reload:
            self.reload()
        methods = {"scalars": self.provider.read_scalars, "images": self.provider.read_blob_sequences}
        runs = methods.get(plugin, self.provider.read_tensors)(
            RequestContext(), experiment_id="", plugin_name=plugin, downsample=EVERY_POINT
        )
        return {
            tag: [(point.step, self.value(plugin, point)) for point in points]
            for tag, points in runs.get(RUN, {}).items()
            if points
        }

    def value(self, plugin: str, point):
        if plugin == "scalars":
            return point.value
        if plugin == "images":
            return self.provider.read_blob(RequestContext(), blob_key=point.values[-1].blob_key)
        return point.numpy.item().decode() if plugin == "text" else point.numpy.tolist()


class PythonReader(Reader):
    def __init__(self, folder: Path):
        self.runs = plugin_event_multiplexer.EventMultiplexer(
            {RUN: str(folder)}, tensor_size_guidance=dict.fromkeys(PLUGINS, 0)
        )
        super().__init__(data_provider.MultiplexerDataProvider(self.runs, str(folder)))

    def reload(self) -> None:
        self.runs.Reload()


class RustReader(Reader):
    """The data server, on loopback. Use it in a `with` statement."""

    def __init__(self, folder: Path):
        self.scratch = tempfile.TemporaryDirectory()
        self.log = Path(self.scratch.name) / "log"
        port = Path(self.scratch.name) / "port"
        self.cycles_seen = 0
        command = [
            tensorboard_data_server.server_binary(),
            *("--verbose", "--checksum", "--die-after-stdin", "--reload=1", "--host=127.0.0.1", "--port=0"),
            f"--logdir={folder}",
            f"--port-file={port}",
            "--samples-per-plugin=" + ",".join(f"{plugin}=all" for plugin in PLUGINS),
        ]
        with self.log.open("w") as log:
            self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, env={})
        wait_for(lambda: port.exists() and port.read_text().endswith("\n"), "the data server's port")
        address = f"127.0.0.1:{int(port.read_text())}"
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channel = grpc.insecure_channel(address, options)
        super().__init__(grpc_provider.GrpcDataProvider(address, grpc_provider.make_stub(self.channel)))

    def __exit__(self, *_):
        self.channel.close()
        self.server.kill()
        self.server.communicate()
        self.scratch.cleanup()

    def reload(self) -> None:
        """Waits for a whole load cycle. The very first will do for the first read, which saves a second."""
        wanted = 1 + (self.cycles_seen and self.log.read_text().count("Starting load cycle"))
        wait_for(lambda: self.log.read_text().count("Finished load cycle") >= wanted, "a load cycle")
        self.cycles_seen = wanted


def read_python(folder: Path, plugin: str = "scalars") -> dict[str, list]:
    return PythonReader(folder).read(plugin)


def read_lines(folder: Path) -> dict[str, list]:
    """metrics.jsonl in the same form, with values rounded to fp32 as event files hold them."""
    series: dict[str, list] = {}
    assert (folder / "metrics.jsonl").read_text().endswith("\n"), "its last line is unfinished"
    for row in read_metrics(folder):
        for tag in row.keys() - {"step", "epoch", "time"}:
            series.setdefault(tag, []).append((row["step"], float(np.float32(row[tag]))))
    return series


def assert_agrees(seen: dict[str, list], folder: Path) -> None:
    """What a reader saw is what metrics.jsonl holds, and every tag has each of its steps once, in order."""
    lines = read_lines(folder)
    assert lines
    for tag, points in lines.items():
        np.testing.assert_array_equal(seen.get(tag, []), points, err_msg=tag)
    logged = {step for points in lines.values() for step, _ in points}
    for tag, points in seen.items():
        steps = [step for step, _ in points]
        assert steps == sorted(set(steps) & logged), tag


def assert_readers_agree(folder: Path) -> None:
    """Both of TensorBoard's readers, started afresh, agree with metrics.jsonl."""
    assert_agrees(read_python(folder), folder)
    with RustReader(folder) as reader:
        assert_agrees(reader.read(), folder)
