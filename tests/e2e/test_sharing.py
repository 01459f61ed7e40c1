"""Runs that have less of the machine than they would like. The speeds are left to bench/sharing.py."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import sharing
from harness import BUILD, DEADLINE, ENDLESS, SANITIZED, Run, assert_same_tensors, launch, make_class_folders

reserves_little = pytest.mark.skipif(SANITIZED, reason="a sanitizer reserves terabytes")


# ---- Cores ----


def test_threads_that_land_on_one_core_compute_the_same_bits(new_run):
    crowded, calm = (new_run(name, ENDLESS | {"run.threads": 2}) for name in ("crowded", "calm"))
    job = crowded.start(env={"GOMP_SPINCOUNT": 300_000})  # libgomp's default, which the harness turns off
    crowded.wait_for_step(1)
    sharing.crowd(job.pid, sharing.CORES[0])
    crowded.wait_for_step(crowded.status()["step"] + 10)
    crowded.command("stop")
    job.wait()
    assert "restarting" not in job.output()
    calm.train("--stop-at", crowded.metadata()["step"])
    assert_same_tensors(crowded.weights(), calm.weights())


@pytest.mark.heavy
def test_a_signal_inside_a_matrix_product_does_no_harm(new_run):
    """With this many features and no AVX-512, oneDNN runs the classifier's product on a stack in the heap."""
    wide = {"run.steps": 12, "model.width": 128, "data.size": 1, "data.batch": 48, "validate.every_epochs": 0}
    stormy, calm = new_run("stormy", wide), new_run("calm", wide)
    job = stormy.start()
    trainer = job.until(lambda: stormy.status().get("stages") and stormy.stage("trainer.0")["pid"])
    handle = os.pidfd_open(trainer)
    with contextlib.suppress(ProcessLookupError):
        while job.process.poll() is None:
            signal.pidfd_send_signal(handle, signal.SIGCONT)
            time.sleep(1e-5)
    os.close(handle)
    job.wait()
    assert "restarting" not in job.output()
    calm.train()
    assert_same_tensors(stormy.weights(), calm.weights())


# ---- ulimit ----


def under(limit: str, run, *words, expect: int = 0) -> str:
    job = run.start(*words, prefix=("bash", "-c", f'ulimit {limit} && exec "$@"', "-"))
    job.wait(expect)
    return job.output()


@pytest.mark.parametrize(
    "limit",
    [
        pytest.param("-v 4000000", marks=reserves_little),
        pytest.param("-v 400000", marks=reserves_little),
        "-f 20000",
        "-n 48",
        "-S -n 8",
    ],
)
def test_a_run_fits_itself_to_a_limit(run, trained, limit):
    assert "note:" not in under(limit, run)
    assert_same_tensors(run.weights(), trained.weights())


@reserves_little
def test_many_threads_fit_in_few_addresses(new_run):
    run = new_run(settings={"run.steps": 2, "run.threads": 16, "data.threads": 48})
    assert "note:" not in under("-v 2000000", run)


@pytest.mark.parametrize("limit", [pytest.param("-v 1000000", marks=reserves_little), "-f 20000"])
def test_a_cache_that_was_asked_for_is_cut_with_the_reason(run, limit):
    output = under(limit, run, "--set", "data.cache=1GB")
    assert re.search(f"data.cache is cut to .* MB, because `ulimit {limit[:2]}` is", output)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("-n 8", "`ulimit -n` is 8, and even the smallest run needs 48"),
        ("-f 4000", "`ulimit -f` is 4.1 MB, and the shared memory for the metric ring needs 8.4 MB"),
        pytest.param("-v 30000", "`ulimit -v` is 30.7 MB", marks=reserves_little),
        pytest.param("-d 10000", "`ulimit -d` is 10.2 MB", marks=reserves_little),
    ],
)
def test_a_limit_that_is_too_low_is_named(run, limit, message):
    assert message in under(limit, run, expect=2)


def test_as_many_open_files_as_are_asked_for_suffice(new_run):
    run = new_run(settings={"run.steps": 7, "run.ranks": 4, "data.threads": 16, "data.cache": "off"})
    needed = re.search(r"this run needs (\d+)", under("-n 48", run, expect=2))[1]
    assert "note:" not in under(f"-n {needed}", run)


@reserves_little
@pytest.mark.parametrize("option", ["-v", "-d"])
def test_a_stage_that_runs_out_of_memory_points_to_the_limit(new_run, option):
    run = new_run(settings={"data.size": 1024, "run.max_restarts": 0})
    assert f"`ulimit {option}` is 307 MB" in under(f"{option} 300000", run, expect=1)


@pytest.mark.skipif(SANITIZED or os.geteuid() != 0, reason="needs a user who runs nothing else")
@pytest.mark.parametrize("limit", [2, 8])
def test_a_limit_on_processes_is_named(limit):
    """The limit does not bind root, and another user may not be able to reach the build."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        root = Path(folder)
        root.chmod(0o777)
        for part in ("bin", "libexec"):
            shutil.copytree(BUILD / part, root / part, ignore=shutil.ignore_patterns("*.so"))
        make_class_folders(root / "train", per_class=3)
        run = Run(root, "run", {"data.train": "train", "run.max_restarts": 0})
        done = subprocess.run(
            ["bash", "-c", f'ulimit -u {limit} && exec "$@"', "-", root / "bin/launch", run.file],
            user=50_000 + os.getpid() % 10_000,
            umask=0,
            cwd=root,
            capture_output=True,
            text=True,
            timeout=DEADLINE,
            check=False,
        )
    assert done.returncode == 1 and f"`ulimit -u` is {limit};" in done.stderr, done.stderr


# ---- A distant server ----


def test_io_uring_waits_for_no_request_by_itself(tmp_path):
    done = sharing.read_from_afar(sharing.Rig(BUILD, tmp_path), "auto", batches=9)
    if done.returncode == sharing.CANNOT_MOUNT or "pread instead" in done.stderr:
        pytest.skip("needs root, FUSE and io_uring")
    assert done.returncode == 0, done.stderr
    requests = json.loads(done.stderr.splitlines()[-1])
    assert min(seen["at_once"] for seen in requests.values()) >= 4, requests


# ---- Memory ----


@pytest.mark.heavy
def test_multilabel_validation_takes_little_over_4_bytes_a_label_on_any_ranks(tmp_path):
    rig = sharing.Rig(BUILD, tmp_path)
    samples, fewer, classes = 4000, 500, 2500
    for ranks in (1, 3):
        _, least = sharing.validate_labels(rig, fewer, classes, ranks)
        _, peak = sharing.validate_labels(rig, samples, classes, ranks)
        assert (peak - least) / ((samples - fewer) * classes) < 4.6
    # Each rank's records take several exchanges. The images are all alike, so rounding alone ranks them.
    joined, alone = rig.metrics()[-1], launch("eval", tmp_path / "run.toml", "--json", "--set", "run.ranks=1")
    for tag in ("val/samples", "val/map_sample", "val/loss"):
        assert joined[tag] == pytest.approx(json.loads(alone.stdout)[tag], rel=1e-5)
