"""The command line: help, usage, wrong input, status, and what a terminal shows."""

import os
import re
import signal
import subprocess

import pytest
from harness import DEADLINE, ENDLESS, LAUNCH, environment, is_alive, launch, on_a_terminal

COMMANDS = "train init check status tail save stop restart eval predict export bench selftest"


def test_version_and_help():
    assert re.fullmatch(r"millrace \d+\.\d+\.\d+\n", launch("--version").stdout)
    overview = launch("--help").stdout
    for command in COMMANDS.split():
        assert f"\n  {command} " in overview
        assert f"launch {command}" in launch(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "usage"),
        (["missing.toml"], "missing.toml: no such file"),
        ([".."], "not a run folder"),
        (["staus", "run.toml"], '"staus" is no command'),
        (["run.toml", "--frsh"], "unknown option --frsh"),
        (["run.toml", "--json"], "--json does not apply"),
        (["run.toml", "--fresh=yes"], "takes no value"),
        (["run.toml", "--set"], "needs a value"),
        (["run.toml", "--stop-at", "7x"], "whole number"),
        (["run.toml", "--set", "optimizer.rl=1"], "--set optimizer.rl"),
        (["run.toml", "--from", "run.toml"], "run.toml"),
        (["run.toml", "--nodes", "2"], "--node-rank"),
        (["run.toml", "--nodes=2", "--node-rank=1"], "--coordinator"),
        (["run.toml", "--nodes=2", "--node-rank=1", "--coordinator=localhost"], "HOST:PORT"),
        (["restart", "run.toml"], "usage: launch restart RUN STAGE"),
        (["status", "run.toml"], "has not been started"),
        (["predict", "run.toml", "."], "--out"),
    ],
)
def test_wrong_usage(run, tmp_path, words, complaint):
    assert complaint in launch(*words, cwd=tmp_path, expect=2).stderr
    assert list(tmp_path.iterdir()) == [run.file]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"optimizer.momentun": 0.9}, "momentum"),
        ({"data.batch": "many"}, "data.batch"),
        ({"data.train": "nowhere"}, "nowhere"),
        ({"data.val": "nowhere"}, "nowhere"),
        ({"model.weights": "nothing.safetensors"}, "nothing.safetensors"),
        ({"checkpoint.best": "val/top9"}, "val/top9"),
        ({"data.batch": 2, "run.ranks": 3}, "run.ranks"),
        ({"run.dir": "."}, "a folder of its own"),
    ],
)
def test_wrong_settings_are_located_and_nothing_is_written(new_run, tmp_path, settings, complaint):
    run = new_run(settings=settings)
    before = run.file.read_text()
    line = 1 + list(run.settings).index(next(iter(settings)))
    message = run.train(expect=2).stderr
    assert f"run.toml:{line}:" in message
    assert complaint in message
    assert list(tmp_path.iterdir()) == [run.file]
    assert run.file.read_text() == before


def test_a_run_leaves_its_folder(run):
    output = run.train("--set", "optimizer.lr=0.01", "--set=run.device=auto").stdout
    for words in ("48 training and 15 validation samples, 3 classes", "val/top1", "Finished at step 20"):
        assert words in output
    assert "\x1b" not in output
    assert "lr = 0.01" in (run.folder / "run.toml").read_text()
    logs = {path.stem for path in (run.folder / "logs").iterdir()}
    assert logs >= {"launch", "loader", "logger", "checkpointer", "trainer.0"}
    assert (run.status()["state"], run.status()["step"]) == ("finished", 20)
    assert "finished, step 20 of 20" in run.command("status").stdout
    assert "not running" in run.command("stop").stdout
    assert "not running" in run.command("save", expect=1).stderr


def test_detach_status_save_and_stop(new_run):
    run = new_run(settings=ENDLESS)
    assert "Detached" in run.train("--detach").stdout
    status = run.wait_for_step(3)
    stages = {stage["name"]: stage for stage in status["stages"]}
    assert stages.keys() == {"loader", "logger", "checkpointer", "trainer.0"}
    assert all(is_alive(stage["pid"]) and stage["restarts"] == 0 for stage in stages.values())
    ring = stages["trainer.0"]["rings"]["train"]
    assert 0 <= ring["filled"] <= ring["slots"]
    assert re.search(rf"trainer\.0 +{stages['trainer.0']['pid']} +running", run.command("status").stdout)
    assert "already running" in run.train("--detach", "--fresh", expect=2).stderr
    assert "no stage is called" in run.command("restart", "optimiser", expect=2).stderr

    saved = int(re.search(r"\d+", run.command("save").stdout)[0])
    assert run.checkpoint(saved).exists()
    run.command("stop")
    status = run.status()
    assert (status["state"], status["step"]) == ("stopped", int(run.metadata()["step"]))
    assert not any(is_alive(stage["pid"]) for stage in stages.values())


def test_detach_reports_a_failed_start(new_run):
    assert "nowhere" in new_run(settings={"data.train": "nowhere"}).train("--detach", expect=2).stderr


def test_a_live_run_is_found_by_its_file_whatever_that_says(new_run, tmp_path):
    run = new_run(settings=ENDLESS)
    run.folder = tmp_path / "elsewhere"
    job = run.start("--set", f"run.dir={run.folder}")
    run.wait_for_step(1)
    assert run.ask("status")["pid"] == job.pid
    run.file.write_text("[half an ed")
    run.command("stop")
    job.wait()


def test_status_of_a_run_that_was_killed_outright(new_run):
    run = new_run(settings=ENDLESS)
    job = run.start()
    run.wait_for_step(2)
    run.command("save")
    job.kill()
    status = run.status()
    assert (status["state"], status["step"]) == ("failed", int(run.metadata()["step"]))
    assert "killed" in status["reason"]


@pytest.mark.parametrize(("columns", "no_color"), [(120, ""), (120, "1"), (30, "")])
def test_the_progress_bar_fits_the_terminal(run, columns, no_color):
    run.edit({"run.steps": 900, "validate.every_epochs": 0})  # far longer than the bar takes to be redrawn
    shown = on_a_terminal(columns, run.file, env={"TERM": "xterm", "NO_COLOR": no_color})
    bars = [part for part in re.sub(r"\x1b\[\d+m", "", shown).split("\r\x1b[K") if "/900" in part]
    assert any("loss" in bar for bar in bars)
    assert all(len(bar) < columns for bar in bars)
    assert any("samples/s" in bar and bar.startswith("[") for bar in bars) == (columns == 120)
    assert ("\x1b[36m" in shown) == (columns == 120 and not no_color)


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_tail_fits_the_terminal(trained, columns):
    shown = on_a_terminal(columns, "tail", trained.file)
    header, *lines = shown.splitlines()
    assert max(map(len, [header, *lines])) <= columns
    assert header.split()[:4] == ["step", "epoch", "loss", "lr"]
    assert ("samples_per_s" in header, "bad_samples" in header) == (columns > 40, columns > 80)
    rows = [line.split() for line in lines if line.split()[0].isdigit()]
    assert [(int(row[0]), row[2]) for row in rows] == [
        (n, f"{v:.4g}") for n, v in trained.series("train/loss")
    ]
    assert re.findall(r"val/loss (\S+)", shown) == [f"{v:.4g}" for _, v in trained.series("val/loss")]


def test_a_dumb_terminal_gets_plain_lines(run):
    shown = on_a_terminal(80, run.file, env={"TERM": "dumb"})
    assert "Finished at step 20" in shown and "\x1b" not in shown


def test_a_pipe_that_nobody_reads_stops_no_run_and_draws_no_complaint(run):
    unread, pipe = os.pipe()
    os.close(unread)
    for command in ("train", "tail", "status", "eval"):
        words = [LAUNCH, command, run.file]
        done = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, env=environment(), timeout=DEADLINE)
        assert done.returncode in (0, -signal.SIGPIPE) and done.stderr == b"", command
    os.close(pipe)
    assert run.status()["state"] == "finished"


def test_piped_lines_hold_the_loss_of_their_own_step_and_no_counts(new_subject):
    subject = new_subject(settings={"log.every_steps": 1000, "validate.every_steps": 4})
    job = subject.start()
    job.until(lambda: re.search(r"^step \d+/", job.output(), re.MULTILINE), "a line of progress")
    assert "val/top1" in job.output() and "val/left_out" not in job.output()

    subject.run.edit({"log.every_steps": 7})
    subject.run.command("restart", "trainer")
    pattern = r"^step (\d+)/\d+  loss (\S+)"
    step, loss = job.until(lambda: re.search(pattern, job.output(), re.MULTILINE), "a loss").groups()
    subject.run.command("stop")
    assert loss == f"{dict(subject.run.series('train/loss'))[int(step)]:.4f}"
