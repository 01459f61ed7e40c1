"""PyTorch's operators as steps. An operator that PyTorch can express by others needs no rule."""

from millrace.rules import chance, elements, layers, reductions, views, windows  # noqa: F401 (they fill the table)
from millrace.rules.table import Rule, find

__all__ = ["Rule", "find"]
