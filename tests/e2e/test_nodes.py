"""Two nodes: on loopback, and in two network namespaces of the test's own."""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
import zmq
from harness import ENDLESS, FORMATS, Job, Run, assert_same_tensors, wait_for
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

WATCHFUL = ENDLESS | {"run.stall_seconds": 3}
LOOPBACK = "0100007F"  # 127.0.0.1 in /proc/net/tcp


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def write_key(path: Path) -> Path:
    path.touch(0o600)
    path.write_text(secrets.token_hex(32))
    return path


class Pair:
    """Starts the nodes of a run."""

    def __init__(self, run: Run, host: str = "127.0.0.1"):
        self.run = run
        self.key = write_key(run.file.with_suffix(".key"))
        self.secret = z85.encode(bytes.fromhex(self.key.read_text()))  # as ZeroMQ takes it
        self.coordinator = f"{host}:{free_port()}"
        self.prefixes = [(), ()]

    def start(self, node: int, *words) -> Job:
        place = ("--nodes", 2, "--node-rank", node, "--coordinator", self.coordinator, "--key", self.key)
        return self.run.start(*place, *words, prefix=self.prefixes[node])

    def start_both(self) -> tuple[Job, Job]:
        jobs = self.start(0), self.start(1)
        self.run.wait_for_step(3)
        return jobs

    def advance(self) -> None:
        self.run.wait_for_step(self.run.wait_for_step(0)["step"] + 3)

    def assert_undisturbed(self, new_run) -> None:
        """Compares with two ranks on one node that were left in peace."""
        calm = new_run("calm", self.run.settings | {"run.ranks": 2, "run.stall_seconds": None})
        step = int(self.run.metadata()["step"])
        calm.train("--stop-at", step)
        assert_same_tensors(self.run.weights(), calm.weights())
        assert self.run.series("train/loss")[: step - 1] == calm.series("train/loss")[:-1]


def tcp_addresses(pids: list[int]) -> set[str]:
    """The local ends of these processes' sockets, as /proc writes them, without the port."""
    sockets = {link.readlink().name for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets}


def test_one_node_keeps_to_loopback(new_run):
    run = new_run(settings=ENDLESS | {"run.ranks": 2, "validate.every_epochs": 0})
    job = run.start()
    ranks = [stage["pid"] for stage in run.wait_for_step(1)["stages"] if stage["name"].startswith("trainer")]
    assert tcp_addresses([job.pid]) == set()
    assert tcp_addresses(ranks) == {LOOPBACK}


@pytest.mark.parametrize("first", [0, 1])
def test_two_nodes_equal_two_ranks_in_any_order(new_run, first):
    pair = Pair(new_run())
    early = pair.start(first)
    wait_for(lambda: Path(f"/proc/{early.pid}/task/{early.pid}/children").read_text())
    for job in (pair.start(1 - first), early):
        job.wait()
        assert "Finished at step 20" in job.output()
    pair.assert_undisturbed(new_run)
    assert (pair.run.folder / "logs" / "trainer.1.log").exists()


def test_slurm_variables_and_the_default_key(run, tmp_path):
    port = next(port for port in range(29999, 20000, -1) if is_free(port))
    slurm = {"SLURM_STEP_NUM_NODES": 2, "SLURM_STEP_NODELIST": "127.0.0.[1-2]", "SLURM_JOB_ID": port - 20000}
    slurm["HOME"] = tmp_path
    assert "--ntasks-per-node" in run.train(env=slurm | {"SLURM_STEP_NUM_TASKS": 4}, expect=2).stderr
    for job in [run.start(env=slurm | {"SLURM_NODEID": node}) for node in (0, 1)]:
        job.wait()
        assert "of 2, 2 ranks" in job.output()
    key = tmp_path / ".config" / "millrace" / "key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    key.chmod(0o644)
    assert "chmod 600" in run.train(env=slurm | {"SLURM_NODEID": 0}, expect=2).stderr


def test_differences_are_named_and_the_leader_waits_on(run, dataset, tmp_path):
    copy = shutil.copytree(dataset / "train", tmp_path / "copy")
    renamed = shutil.copytree(dataset / "train", tmp_path / "renamed")
    (renamed / "red" / "000.jpg").rename(renamed / "red" / "other.jpg")
    pair = Pair(run)
    leader = pair.start(0)
    for words, difference in [
        (("--set", "optimizer.lr=0.5"), "optimizer.lr is 0.5, and 0.02 on node 0"),
        (("--set", f"data.train={dataset / 'val'}"), "training samples in its data is 15, and 48"),
        (("--set", f"data.train={renamed}"), "file names or labels"),
        (("--nodes", 3), "--nodes is 3, and 2"),
    ]:
        follower = pair.start(1, *words)
        follower.wait(2)
        assert difference in follower.output()
        leader.wait_for_output(difference)
    assert not run.folder.exists()
    pair.start(1, "--set", f"data.train={copy}", "--set", "data.threads=2").wait()
    leader.wait()


def test_nodes_compare_their_networks_and_not_where_those_lie(new_run, tmp_path):
    samples = FORMATS / "network-1"
    copy = shutil.copy(samples / "vit.safetensors", tmp_path)
    pair = Pair(new_run(settings={"model.arch": None, "model.network": samples / "vit.safetensors"}))
    leader = pair.start(0)
    other = tmp_path / "other.safetensors"
    other.write_bytes(Path(copy).read_bytes().replace(b"1e-06", b"1e-05"))  # the norms' epsilon
    follower = pair.start(1, "--set", f"model.network={other}")
    follower.wait(2)
    assert "its model.network is another network than node 0's" in follower.output()
    pair.start(1, "--set", f"model.network={copy}").wait()
    leader.wait()


def knock(pair: Pair, secret: bytes | None) -> dict | None:
    """The leader's answer to a node of another version with this secret key, or None if it is turned away."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as peer:
        peer.linger = 0
        if secret:
            peer.curve_serverkey = zmq.curve_public(pair.secret)
            peer.curve_publickey, peer.curve_secretkey = zmq.curve_public(secret), secret
        with peer.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED) as monitor:
            peer.connect(f"tcp://{pair.coordinator}")
            wait_for(lambda: monitor.poll(0), "the handshake")
            if recv_monitor_message(monitor)["event"] == zmq.EVENT_DISCONNECTED:
                return None
        for junk in (b"", b"[1]", b'{"type": "end", "status": 1}', b'{"type": "relay"}'):
            peer.send(junk)
        peer.send_json({"type": "beat", "node": 1, "identity": {"version": "0.0.0"}})
        wait_for(lambda: peer.poll(0), "an answer")
        return json.loads(peer.recv())


def test_only_the_shared_key_gets_in(run, tmp_path):
    pair = Pair(run)
    leader = pair.start(0)
    stranger = pair.start(1, "--key", write_key(tmp_path / "other.key"), "--set", "run.rejoin_seconds=1")
    stranger.wait(1)
    assert "same key file" in stranger.output()
    assert knock(pair, None) is None
    assert knock(pair, zmq.curve_keypair()[1]) is None  # knows the leader's public key, but not the secret
    assert "runs version 0.0.0" in wait_for(lambda: knock(pair, pair.secret).get("text"))
    assert "has joined" not in leader.output()
    pair.start(1).wait()
    leader.wait()


def test_a_remote_rank_is_named_and_a_remote_signal_stops_all(new_run):
    pair = Pair(new_run(settings=ENDLESS))
    leader, follower = pair.start_both()
    log = pair.run.folder / "logs" / "launch.node1.log"
    started = wait_for(lambda: log.exists() and re.search(r"trainer\.1 as process (\d+)", log.read_text()))
    os.kill(int(started[1]), signal.SIGKILL)
    leader.wait_for_output("restarting all ranks")
    assert re.search(r"on node 1, .*trainer\.1 was killed", leader.output())
    pair.advance()
    os.kill(follower.pid, signal.SIGTERM)
    leader.wait(75)
    follower.wait(75)
    pair.assert_undisturbed(new_run)


def test_an_edit_reaches_every_node(new_run):
    pair = Pair(new_run(settings=ENDLESS))
    jobs = pair.start_both()
    pair.run.edit({"augment.brightness": 0.5})
    step = re.search(r"after step (\d+)", pair.run.command("restart", "loader").stdout)[1]
    pair.advance()
    pair.run.command("stop")
    for job in jobs:
        job.wait()
    calm = new_run("calm", ENDLESS | {"run.ranks": 2})
    calm.train("--stop-at", step)
    calm.train("--stop-at", pair.run.metadata()["step"], "--set", "augment.brightness=0.5")
    assert_same_tensors(pair.run.weights(), calm.weights())


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_node_rejoins(new_run, victim):
    pair = Pair(new_run(settings=WATCHFUL))
    jobs = list(pair.start_both())
    jobs[victim].kill()
    jobs[victim] = pair.start(victim)
    jobs[0].until(lambda: jobs[0].output().count("Node 1 has joined") > victim)
    pair.advance()
    pair.run.command("stop")
    for job in jobs:
        job.wait()
    pair.assert_undisturbed(new_run)


def test_a_node_that_stays_away_ends_the_run_with_a_checkpoint(new_run):
    pair = Pair(new_run(settings=WATCHFUL | {"run.rejoin_seconds": 5}))
    leader, follower = pair.start_both()
    leader.until(pair.run.checkpoint("best").exists)
    follower.kill()
    leader.wait(75)
    assert "node 1 was lost" in leader.output()
    assert pair.run.status()["state"] == "stopped"
    pair.assert_undisturbed(new_run)


def test_the_other_nodes_give_up_on_a_leader_that_stays_away(new_run):
    leader, follower = Pair(new_run(settings=WATCHFUL | {"run.rejoin_seconds": 5})).start_both()
    leader.kill()
    follower.wait(75)
    assert "gave up after run.rejoin_seconds (5) on node 0" in follower.output()


@pytest.fixture
def namespaces():
    """Two network namespaces, joined only to each other by the interface `wire`."""
    names = [f"millrace-test-{os.getpid()}-{node}" for node in (0, 1)]
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    try:
        steps = [f"netns add {name}" for name in names]
        steps.append(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for step in steps:
            if subprocess.run(["ip", *step.split()], check=False).returncode != 0:
                pytest.skip("cannot make network namespaces here")
        for node, name in enumerate(names):
            ip(name, f"address add 192.0.2.{node + 1}/24 dev wire")
            ip(name, "link set lo up")
            ip(name, "link set wire up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def ip(namespace: str, words: str) -> None:
    subprocess.run(["ip", "-n", namespace, *words.split()], check=True)


def test_a_cut_link_and_a_killed_node(namespaces, new_run):
    pair = Pair(new_run(settings=WATCHFUL), host="192.0.2.1")
    pair.prefixes = [("ip", "netns", "exec", name) for name in namespaces]
    leader, follower = pair.start_both()

    ip(namespaces[1], "link set wire down")
    leader.wait_for_output("node 1 was lost")
    follower.wait_for_output("node 0 was lost")
    ip(namespaces[1], "link set wire up")
    leader.until(lambda: leader.output().count("has joined") >= 2)
    pair.advance()

    follower.kill()
    follower = pair.start(1)
    leader.until(lambda: leader.output().count("has joined") >= 3)
    pair.advance()
    pair.run.command("stop")
    leader.wait()
    follower.wait()
    pair.assert_undisturbed(new_run)


def on_a_host(namespace: str, hosts: Path, line: str) -> tuple:
    """The prefix for a command in that namespace, which sees this line as its /etc/hosts."""
    hosts.write_text(line + "\n")
    script = 'mount --bind "$0" /etc/hosts && exec "$@"'
    return ("ip", "netns", "exec", namespace, "unshare", "--mount", "sh", "-c", script, hosts)


@pytest.mark.parametrize("own_address", ["127.0.0.1", "127.0.1.1", "127.0.0.2", "::1"])
def test_node_0_is_reached_though_it_knows_its_name_as_loopback(namespaces, new_run, tmp_path, own_address):
    pair = Pair(new_run(settings={"run.steps": 2, "run.rejoin_seconds": 30}), host="node0")
    pair.prefixes = [
        on_a_host(namespace, tmp_path / namespace, f"{address} node0")
        for namespace, address in zip(namespaces, (own_address, "192.0.2.1"), strict=True)
    ]
    for job in [pair.start(0), pair.start(1)]:
        job.wait()
        assert "Finished at step 2" in job.output()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "localhost.localdomain"])
def test_a_coordinator_that_asks_for_loopback_gets_no_more(namespaces, run, tmp_path, host):
    pair = Pair(run, host)
    pair.prefixes[0] = on_a_host(namespaces[0], tmp_path / "hosts", f"127.0.0.1 {host}")
    leader = pair.start(0)
    words = ["ip", "netns", "exec", namespaces[0], "ss", "--listening", "--tcp", "--numeric", "--no-header"]
    listening = leader.until(lambda: subprocess.check_output(words, text=True))
    assert listening.split()[3].startswith("127.0.0.1:")


def starter_variables(starter: str, node: int, port: int) -> dict:
    """As each sets them for two nodes. torchrun holds its own port, and the first Kubeflow counts GPUs."""
    torch = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": 2, "RANK": node}
    elastic = {"PET_NNODES": 2, "PET_NODE_RANK": node}
    return {
        "plain": torch,
        "torchrun": torch
        | {"GROUP_WORLD_SIZE": 2, "GROUP_RANK": node, "LOCAL_WORLD_SIZE": 1, "MASTER_PORT": port - 1},
        "PyTorchJob": torch | elastic | {"WORLD_SIZE": 16},
        "TrainJob": elastic | {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port},
    }[starter]


@pytest.mark.parametrize("starter", ["plain", "torchrun", "PyTorchJob", "TrainJob"])
def test_the_variables_of_other_starters_place_a_node(new_run, starter):
    """The other node is placed by its options, so the two meet only if both mean the same."""
    for node in (0, 1):
        pair = Pair(new_run(f"placed-{node}", {"run.steps": 2, "run.rejoin_seconds": 30}))
        variables = starter_variables(starter, node, int(pair.coordinator.split(":")[1]))
        for job in (pair.run.start("--key", pair.key, env=variables), pair.start(1 - node)):
            job.wait()


def test_what_other_starters_allow_and_a_run_does_not_is_refused(run):
    elastic = starter_variables("TrainJob", 0, 1) | {"PET_NNODES": "2:4"}
    assert "fixed number of nodes" in run.train(env=elastic, expect=2).stderr
    crowded = starter_variables("torchrun", 0, 2) | {"LOCAL_WORLD_SIZE": 8}
    assert "--nproc-per-node=1" in run.train(env=crowded, expect=2).stderr
    run.train("--stop-at", 1, env=starter_variables("plain", 1, 1) | {"SLURM_JOB_ID": 7})
