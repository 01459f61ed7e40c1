"""Who can reach a run's control socket, and what a malformed message does."""

import json
import os
import shutil
import socket
import stat
from pathlib import Path

import pytest
import zmq
from probe import read_proc

MALFORMED = [
    [b""],
    [b"\xff\x00\xfe"],
    [b'{"type": "stop"'],
    [b'{"type": "stop"}', b"an extra frame"],
    [b"[" * 100_000],
    *(
        [json.dumps(message).encode()]
        for message in (
            ["stop"],
            {"type": 7},
            {"type": "no such type"},
            {"type": "restart"},
            {"type": "restart", "stage": ["loader"]},
            {"type": "restart", "stage": "%s%n" * 10_000},
            {"type": "hello", "name": "trainer.0", "generation": 2},
            {"type": "failed", "final": True, "text": "only a stage may say this"},
            {"type": "done", "reason": "finished", "step": 1},
        )
    ),
]


def endpoint_of(subject) -> str:
    return read_proc(subject.run.stage("logger")["pid"], "cmdline").split("\0")[1]


def test_the_sockets_are_in_a_folder_that_only_the_owner_can_enter(subject):
    job = subject.start(prefix=("sh", "-c", 'umask 0 && exec "$0" "$@"'))
    endpoint = endpoint_of(subject)
    assert endpoint.startswith("ipc:///")
    folder = Path(endpoint.removeprefix("ipc://")).parent
    assert (stat.S_IMODE(folder.stat().st_mode), folder.stat().st_uid) == (0o700, os.geteuid())
    subject.run.command("stop")
    job.wait()
    assert not folder.exists()


@pytest.mark.parametrize("removed", ["folder", "socket"])
def test_a_run_outlives_a_cleaner_of_temporary_files(subject, removed):
    job = subject.start()
    control = Path(endpoint_of(subject).removeprefix("ipc://"))
    shutil.rmtree(control.parent) if removed == "folder" else control.unlink()
    assert subject.run.status().get("pid") == job.pid
    assert stat.S_IMODE(control.parent.stat().st_mode) == 0o700
    subject.kill("trainer.0")
    subject.assert_unharmed()
    assert not control.parent.exists()


def test_malformed_messages_harm_nothing(subject):
    subject.start()
    endpoint = endpoint_of(subject)
    with socket.socket(socket.AF_UNIX) as plain:
        plain.connect(endpoint.removeprefix("ipc://"))
        plain.sendall(b"stop\n" * 100)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.rcvtimeo = 60_000
        dealer.connect(endpoint)
        for frames in MALFORMED:
            dealer.send_multipart(frames)
        dealer.send_json({"type": "status"})
        while (reply := dealer.recv_json())["type"] != "status":
            assert reply["type"] == "refused"
    subject.advance(3)
    assert subject.restarts() == {}
    subject.assert_unharmed()
