"""examples/slurm.sbatch, with stand-ins for the two Slurm commands that it calls."""

import os
import signal
import subprocess

import pytest
from harness import BUILD, DEADLINE, ENDLESS, ROOT, environment

STAND_INS = {
    "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
    "scontrol": 'echo "scontrol $*"',
}


@pytest.mark.parametrize(
    ("ending", "code", "requeued"), [("warning", 75, True), ("scancel", 75, False), ("stop", 0, False)]
)
def test_only_a_warning_has_the_script_queue_its_job_again(new_run, tmp_path, ending, code, requeued):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    run = new_run(settings=ENDLESS)
    env = environment({"PATH": f"{tmp_path}:{BUILD / 'bin'}:{os.environ['PATH']}", "SLURM_JOB_ID": 42})
    words = ["bash", ROOT / "examples" / "slurm.sbatch", run.file]
    job = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)
    launcher = run.wait_for_step(2)["pid"]
    if ending == "stop":
        run.command("stop")
    else:
        os.kill(launcher if ending == "warning" else -job.pid, signal.SIGTERM)
    output, _ = job.communicate(timeout=DEADLINE)
    assert (job.returncode, "scontrol requeue 42" in output) == (code, requeued)
    assert int(run.metadata()["step"]) >= 2
