"""A PyTorch twin of each example that torchvision has no model for. The parity tests use them too.

A module is named after its example and has, for a recipe (the settings in force, as nested dictionaries):

    Twin(recipe, classes)                  a module whose forward takes a batch and returns the loss
    random_batch(recipe, classes, samples) a dictionary of tensors, as a tuned loader would hand them over
"""

from typing import Any

Recipe = dict[str, dict[str, Any]]


def spread(value: Any, count: int) -> list[Any]:
    """A setting that may give one value for all: data.size = 8 is [8, 8]."""
    return value if isinstance(value, list) else [value] * count
