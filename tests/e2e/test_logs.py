"""What a run logs, as TensorBoard's two readers and `launch tail` see it."""

import contextlib
import io
import json
import os
import signal
import subprocess
import tomllib

import pytest
import zmq
from harness import CLASSES, DEADLINE, ENDLESS, LAUNCH, Job, launch
from PIL import Image
from tensorboard_readers import PythonReader, RustReader, assert_agrees, assert_readers_agree


def event_files(run) -> list:
    return sorted(run.folder.glob("events.out.tfevents.*"))


def logged_step(run) -> int:
    with contextlib.suppress(FileNotFoundError, IndexError):
        return run.metrics()[-1]["step"]
    return 0


def log_past(run, step: int) -> int:
    run.jobs[-1].until(lambda: logged_step(run) > step, f"a row after step {step}")
    return logged_step(run)


def replay(output: str) -> list[dict]:
    """The rows that stand after `launch tail --json`."""
    rows: list[dict] = []
    for line in output.splitlines():
        row = json.loads(line)
        rows = (
            [kept for kept in rows if kept["step"] <= row["rollback"]] if "rollback" in row else [*rows, row]
        )
    return rows


def test_both_readers_show_everything(new_run):
    run = new_run(settings={"log.histograms_every_steps": 10})
    run.train()
    assert len(event_files(run)) == 1
    for kind in (PythonReader, RustReader):
        with kind(run.folder) as reader:
            scalars = reader.read()
            pictures, histograms, text = (
                reader.read(p, reload=False) for p in ("images", "histograms", "text")
            )
        assert_agrees(scalars, run.folder)
        assert {tag.split("/")[-1] for tag in scalars if tag.startswith("val_class/")} == set(CLASSES)

        assert {"train/samples", "val/confusion"} <= pictures.keys()
        samples = Image.open(io.BytesIO(pictures["train/samples"][0][1]))
        assert samples.mode == "RGB" and len(samples.getcolors(1 << 24)) > 100

        weights = run.tensors()["model.fc.weight"]
        step, buckets = histograms["weights/fc.weight"][-1]
        assert step == 20 and sum(count for _, _, count in buckets) == weights.size
        assert (buckets[0][0], buckets[-1][1]) == pytest.approx((weights.min(), weights.max()))

        [(_, markdown)] = text["settings"]
        assert tomllib.loads(markdown.removeprefix("```toml").removesuffix("```"))["run"]["steps"] == 20


def test_going_back_to_a_checkpoint_voids_later_rows(new_run):
    run = new_run(settings={"validate.every_epochs": 2})
    run.train("--stop-at", 5)
    run.train()
    with PythonReader(run.folder) as python, RustReader(run.folder) as rust:
        for watching in (python, rust):
            assert_agrees(watching.read(), run.folder)
        for path in set(run.checkpoint().parent.iterdir()) - {run.checkpoint(5)}:
            path.unlink()
        with (run.folder / "metrics.jsonl").open("a") as lines, event_files(run)[-1].open("ab") as events:
            lines.write('{"step": 21, "epo')
            events.write(event_files(run)[0].read_bytes()[:20])

        # It ends before any validation, so no new point displaces the void ones of those tags.
        run.train("--stop-at", 8)
        assert [row["step"] for row in run.metrics()] == list(range(1, 9))
        assert_readers_agree(run.folder)
        assert_agrees(python.read(), run.folder)

        run.train()
        for watching in (python, rust):
            assert_agrees(watching.read(), run.folder)


def test_tail_of_an_ended_run(run):
    run.command("tail", expect=2)
    run.train()
    assert run.command("tail", "--json").stdout == (run.folder / "metrics.jsonl").read_text()
    lines = launch("tail", run.folder).stdout.splitlines()
    assert len(lines) == 20
    assert lines[-1].startswith("step 20  epoch 4  ") and "  val/top1 " in lines[-1]


def test_tail_follows_through_logger_deaths_and_a_rollback(new_run, tmp_path):
    run = new_run(settings=ENDLESS)
    job = run.start()
    step = log_past(run, 3)
    tail = Job(["tail", run.folder, "--json"], tmp_path / "tail.out")
    run.jobs.insert(0, tail)
    for _ in range(2):
        os.kill(run.stage("logger")["pid"], signal.SIGKILL)
        step = log_past(run, run.wait_for_step(step + 1)["step"])
    tail.wait_for_output(f'"step": {step},')
    assert "rollback" not in tail.output()

    # A kill that happens to follow a snapshot closely repeats no logged step.
    while "rollback" not in tail.output():
        trainer = run.stage("trainer.0")
        os.kill(trainer["pid"], signal.SIGKILL)
        job.until(lambda dead=trainer: run.stage("trainer.0")["restarts"] > dead["restarts"], "a new trainer")
        step = log_past(run, max(run.wait_for_step(0)["step"], logged_step(run)))
        tail.wait_for_output(f'"step": {step},')
    run.command("stop")
    job.wait()
    tail.wait()
    assert replay(tail.output()) == run.metrics()
    assert [row["step"] for row in run.metrics()] == list(range(1, logged_step(run) + 1))
    assert_readers_agree(run.folder)


def test_tail_ends_when_its_reader_does(new_run):
    run = new_run(settings=ENDLESS)
    run.start()
    log_past(run, 0)
    with subprocess.Popen([LAUNCH, "tail", run.folder], stdout=subprocess.PIPE) as tail:
        assert tail.stdout.readline().startswith(b"step 1 ")
        tail.stdout.close()
        assert tail.wait(DEADLINE) in (0, -signal.SIGPIPE)


def test_subscribers_hear_the_lines_of_the_file(new_run):
    run = new_run(settings=ENDLESS)
    run.start()
    log_past(run, 0)
    sockets = (run.folder / "run.lock").read_text().strip("\0 \n")
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger = 0
        socket.subscribe("")
        socket.connect(f"ipc://{sockets}/metrics")
        assert socket.poll(DEADLINE * 1000)
        heard = socket.recv()
    assert heard.endswith(b"}\n") and b"\n" + heard in b"\n" + (run.folder / "metrics.jsonl").read_bytes()
