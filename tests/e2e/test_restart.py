"""`launch restart`, and the edits that it takes, leaves pending or refuses."""

import errno
import re
import tomllib

import pytest
from harness import assert_same_tensors, is_alive, launch, set_options


def in_force(subject, key: str):
    section, name = key.split(".")
    return tomllib.loads((subject.run.folder / "run.toml").read_text())[section][name]


def test_each_stage_is_replaced_alone_and_no_step_is_repeated(subject):
    subject.start()
    expected = {}
    for stage in ("loader", "logger", "checkpointer", "trainer.0"):
        pid, reached = subject.run.stage(stage)["pid"], subject.step()
        subject.run.command("restart", stage.partition(".")[0])
        expected[stage] = 1
        assert not is_alive(pid) and subject.run.stage(stage)["state"] == "running"
        assert subject.restarts() == expected
    assert subject.first_steps()[1] >= reached
    subject.assert_unharmed()


@pytest.mark.parametrize(
    ("stage", "key", "value", "ranks"),
    [("trainer", "optimizer.lr", 0.005, 2), ("loader", "augment.brightness", 0.5, 1)],
)
def test_an_edit_of_the_results_starts_at_one_step_and_survives_a_kill(new_subject, stage, key, value, ranks):
    subject = new_subject(settings={"run.ranks": ranks})
    subject.start()
    subject.run.edit({key: value})
    step = int(re.search(r"in force after step (\d+)", subject.run.command("restart", stage).stdout)[1])
    assert in_force(subject, key) == value
    assert f"= {value}" in subject.run.metadata(step)["settings"]
    subject.advance(3)
    live = subject.job.until(lambda: [row for row in subject.run.series("train/loss") if row[0] > step])
    subject.job.kill()

    end = subject.run.metrics()[-1]["step"] + 1
    assert "has changed" not in subject.run.train("--stop-at", end).stderr
    subject.reference.train("--stop-at", step)
    subject.reference.train("--stop-at", end, "--set", f"{key}={value}")
    assert_same_tensors(subject.run.tensors(), subject.reference.tensors())
    assert set(live) <= set(subject.reference.series("train/loss"))


def test_a_restart_takes_its_own_keys_and_keeps_what_was_set(subject):
    subject.start("--set", "data.reader=pread")
    subject.run.edit({"data.threads": 3, "data.reader": "auto", "optimizer.lr": 0.5, "run.max_restarts": 9})
    notes = subject.run.command("restart", "loader").stdout
    assert re.search(r"data.threads: 1 -> 3$", notes, re.MULTILINE)
    assert "optimizer.lr: 0.02 -> 0.5 is pending until the trainer is restarted" in notes
    assert "run.max_restarts: 5 -> 9 is pending until the run is stopped" in notes
    keys = ("data.threads", "data.reader", "optimizer.lr")
    assert [in_force(subject, key) for key in keys] == [3, "pread", 0.02]
    assert subject.restarts() == {"loader": 1}


def test_a_restart_takes_what_it_is_given_with_set(new_subject):
    """Without validation, as a step whose validation is cut short is logged only after the restart."""
    subject = new_subject(settings={"data.val": None})
    subject.start("--set", "optimizer.lr=0.01")
    notes = subject.run.command(
        "restart", "trainer", *set_options({"optimizer.lr": 0.005, "data.threads": 2})
    )
    step = int(re.search(r"in force after step (\d+)", notes.stdout)[1])
    assert "data.threads: 1 -> 2 is pending" in notes.stdout
    assert "optimizer.lr" not in subject.run.command("restart", "loader").stdout
    assert (in_force(subject, "optimizer.lr"), in_force(subject, "data.threads")) == (0.005, 2)
    subject.advance(2)
    subject.run.command("stop")
    assert [rate for _, rate in subject.run.series("train/lr")][step - 1 : step + 1] == [0.01, 0.005]


def test_a_set_that_a_restart_refuses_is_forgotten(subject):
    subject.start()
    for word in ("run.max_restarts=9", "model.width=16", "optimizer.rl=1"):
        message = launch("restart", subject.run.folder, "trainer", "--set", word, expect=2).stderr
        assert f"--set {word.partition('=')[0]}" in message
    assert subject.run.command("restart", "logger").stdout == "Restarted the logger.\n"


def test_an_edit_that_cannot_be_taken_leaves_the_old_process_at_work(subject):
    subject.start()
    sound = subject.run.file.read_text()
    for text, complaint in [
        (sound.replace("resnet_small", "resnet18"), r"subject.toml:\d+: model.arch cannot change"),
        (sound + "optimizer.momentun = 0.5", r'did you mean "momentum"'),
        (sound + "[half an ed", r"subject.toml:\d+"),
    ]:
        subject.run.file.write_text(text)
        message = subject.run.command("restart", "trainer", expect=2).stderr
        assert re.search(complaint, message) and "goes on as it was" in message
    assert subject.restarts() == {}

    # Nor does a crash pick an edit up.
    subject.run.file.write_text(sound.replace("0.02", "0.5"))
    subject.kill("trainer.0")
    subject.advance(3)
    subject.run.file.write_text(sound)
    subject.assert_unharmed()


def test_an_edit_that_the_new_trainer_refuses_is_undone(subject):
    subject.start()
    sound = subject.run.file.read_text()
    subject.run.file.write_text(sound + '[[optimizer.group]]\nmatch = "no_such_layer"\nlr = 0.1\n')
    assert "no_such_layer" in subject.run.command("restart", "trainer", expect=2).stderr
    subject.run.file.write_text(sound)
    subject.advance(3)
    subject.assert_unharmed()


def test_an_edit_and_a_save_give_up_on_a_full_disk_while_training_goes_on(new_subject):
    subject = new_subject(settings={"run.grace_seconds": 2, "validate.every_steps": 1000})
    subject.start()
    subject.inject(f"checkpointer create * fail {errno.ENOSPC}")
    subject.run.edit({"optimizer.lr": 0.005})
    assert "needs a checkpoint" in subject.run.command("restart", "trainer", expect=2).stderr
    assert "not durable" in subject.run.command("save", expect=1).stderr
    subject.advance(3)
    assert subject.run.series("train/lr")[-1][1] == in_force(subject, "optimizer.lr") == 0.02

    subject.inject()
    subject.job.until(lambda: subject.run.checkpoint().exists(), "the checkpoint that was owed")
