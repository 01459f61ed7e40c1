"""What a row of the benchmarks yields."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# A run that is cut short by the benchmark, and reports every step.
ENDLESS = {"run.steps": 1_000_000, "log.every_steps": 1, "validate.every_steps": 1_000_000}
WARM_UP_STEPS = 2
# Has malloc keep what is freed, and in huge pages, which spares the peer the page faults of each step.
MALLOC = {"mmap_max": 0, "trim_threshold": 1 << 40, "hugetlb": 1}
HOARDING = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{key}={value}" for key, value in MALLOC.items())}


@dataclass
class Line:
    title: str
    higher_is_better: bool = False


@dataclass
class Measure:
    """Each side gives one figure for each line."""

    lines: list[Line]
    ours: Callable[[], list[float]]
    peer: Callable[[], list[float]]
    note: str = ""


def fast_precisions() -> list[str]:
    has_bf16 = {"avx512_bf16", "amx_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split())
    return ["fp32", "bf16"] if has_bf16 else ["fp32"]
