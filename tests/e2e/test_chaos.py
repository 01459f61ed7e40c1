"""A short round of `make chaos`."""

import pytest
from chaos import disturb, parse


def test_random_disturbances_change_nothing(tmp_path):
    disturb(parse(["--count", "40", "--steps", "300"]), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    "options", [["--task", "multilabel"], ["--ranks", "3", "--set", "model.sync_bn=true"]]
)
def test_random_disturbances_change_nothing_in_other_runs(tmp_path, options):
    disturb(parse(["--count", "100", *options]), tmp_path)
