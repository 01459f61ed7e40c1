"""A short round of `make chaos`, and longer ones over every task and on the emulation."""

import pytest
from chaos import disturb, parse
from recipes import RECIPES
from stores import NO_SEAWEED, WEED

NEEDS_SEAWEED = pytest.mark.skipif(not WEED, reason=NO_SEAWEED)


def test_random_disturbances_change_nothing(tmp_path):
    disturb(parse(["--count", "40", "--steps", "300"]), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("task", RECIPES)
def test_every_task_on_three_ranks(tmp_path, task):
    disturb(parse(["--count", "60", "--steps", "150", "--task", task, "--ranks", "3"]), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("place", ["zip", "web", pytest.param("bucket", marks=NEEDS_SEAWEED)])
def test_data_elsewhere_and_lost_machines(tmp_path, place):
    disturb(parse(["--count", "60", "--steps", "300", "--place", place, "--mirror"]), tmp_path)


@pytest.mark.long
@pytest.mark.usefixtures("emulation")
def test_two_nccl_ranks_in_fp16(tmp_path):
    words = ["--count", "60", "--steps", "150", "--emulation", "--ranks", "2"]
    disturb(parse([*words, "--set", 'run.precision="fp16"']), tmp_path)
