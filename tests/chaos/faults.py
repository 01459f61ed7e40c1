"""Gives a run a slow or failing disk, or a stage that dies at a chosen call, through faults.c."""

import os
from pathlib import Path

from harness import BUILD

LIBRARY = BUILD / "tests" / "chaos" / "faults.so"
CHANGES = "@(create|write|sync|truncate|rename|link|unlink)"  # every call that changes a disk


class Faults:
    """Rules for the processes that are started with `environment`. They may be changed at any time."""

    def __init__(self, file: Path):
        assert LIBRARY.exists(), f"`make {os.path.relpath(LIBRARY)}` builds what this test needs"
        self.file = file
        self.environment = {
            "FAULTS": file,
            "LD_PRELOAD": LIBRARY,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def set(self, *rules: str) -> None:
        """Each rule is PROGRAM CALL SUBJECT ACTION NUMBER; faults.c has the calls and the actions."""
        draft = self.file.with_suffix(".draft")
        draft.write_text("\n".join(rules))
        draft.replace(self.file)

    def trace(self) -> list[tuple[str, str]]:
        """The calls that `trace` rules have matched, with their subjects."""
        file = Path(f"{self.file}.trace")
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [tuple(line.split(" ", 1)) for line in lines]
