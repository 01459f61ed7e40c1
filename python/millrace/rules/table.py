"""The table of rules.

A rule gets the shape of the operator's first result, and then all its arguments in the order of its schema,
with steps in the place of tensors. It gives a step for each result, or for the first few.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from millrace.steps import Step

Rule = Callable[..., Step | Sequence[Step]]
Function = TypeVar("Function", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Function], Function]:
    """A name is an operator's, as "add", or that of one of its overloads, as "max.dim"."""

    def enter(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, function))
        return function

    return enter


def find(func: Any) -> Rule | None:
    name = func.overloadpacket.__name__
    if func.namespace != "aten" or (func._schema.is_mutable and not name.endswith("_")):
        return None
    return RULES.get(func.__name__) or RULES.get(name)
