"""examples/slurm.sbatch, with stand-ins for the two Slurm commands that it calls."""

import os
import signal
import subprocess

import pytest
from harness import BUILD, DEADLINE, ENDLESS, ROOT, environment

SCRIPT = ROOT / "examples" / "slurm.sbatch"
SRUN = 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"'
# Once any process of the step was killed for memory, slurmstepd sends SIG_OOM in place of each task's status,
# and srun turns that into 1.
SRUN_AFTER_OOM = f"trap : TERM; ({SRUN}); exit 1"


def submit(run, tmp_path, srun: str, *words) -> subprocess.Popen:
    for name, script in {"srun": srun, "scontrol": 'echo "scontrol $*"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = environment({"PATH": f"{tmp_path}:{BUILD / 'bin'}:{os.environ['PATH']}", "SLURM_JOB_ID": 42})
    return subprocess.Popen(
        ["bash", SCRIPT, run.file, *words], env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    )


@pytest.mark.parametrize("srun", [SRUN, SRUN_AFTER_OOM], ids=["calm", "after-oom"])
@pytest.mark.parametrize(
    ("ending", "code", "requeued"), [("warning", 75, True), ("scancel", 75, False), ("stop", 0, False)]
)
def test_only_a_warning_has_the_script_queue_its_job_again(new_run, tmp_path, srun, ending, code, requeued):
    run = new_run(settings=ENDLESS)
    job = submit(run, tmp_path, srun)
    launcher = run.wait_for_step(2)["pid"]
    if ending == "stop":
        run.command("stop")
    else:
        os.kill(launcher if ending == "warning" else -job.pid, signal.SIGTERM)
    output, _ = job.communicate(timeout=DEADLINE)
    assert (job.returncode, "scontrol requeue 42" in output) == (code, requeued)
    assert int(run.metadata()["step"]) >= 2


def test_a_run_that_never_begins_keeps_its_exit_status(run, tmp_path):
    job = submit(run, tmp_path, SRUN, "--set", "no.such=key")
    assert (job.communicate(timeout=DEADLINE)[0], job.returncode) == ("", 2)


def test_an_exit_file_that_cannot_be_written_changes_no_outcome(run, tmp_path):
    assert "missing/code" in run.train("--exit-file", tmp_path / "missing" / "code").stderr


def test_whole_nodes_come_with_their_memory():
    assert {"#SBATCH --exclusive", "#SBATCH --mem=0"} <= set(SCRIPT.read_text().splitlines())
