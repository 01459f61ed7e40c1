"""Runs each C unit test program, so that one pytest run shares out all the tests over the cores."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MILLRACE_BUILD", "build")
PROGRAMS = sorted(f"{source.parent.name}/{source.stem}" for source in ROOT.glob("tests/unit/*/*.c"))
HAS_AVX512_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def run(program: Path, **variables):
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"} | variables
    done = subprocess.run(
        [program], cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = done.stdout.decode(errors="replace")
    if done.returncode != 0 or "[  PASSED  ]" not in output:
        pytest.fail(f"{program} exited with {done.returncode}:\n{output}", pytrace=False)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    if name.startswith("cuda/") and os.environ.get("MILLRACE_CUDA") == "0":
        pytest.skip("this build has no CUDA")
    run(BUILD / "tests/unit" / name)


@pytest.mark.parametrize("instructions", ["baseline", "avx2"] + ["avx512"] * HAS_AVX512_BF16)
def test_conformance_with_fewer_instructions(instructions):
    run(BUILD / "tests/unit/trainer/conformance", MILLRACE_CPU_ISA=instructions)


@pytest.mark.skipif(bool(os.environ.get("MILLRACE_SANITIZE")), reason="this build has another sanitizer")
def test_stress_under_thread_sanitizer():
    run(BUILD / "thread/tests/unit/ipc/stress", TSAN_OPTIONS="halt_on_error=1")
