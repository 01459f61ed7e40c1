"""Turns a PyTorch module into a network file, which Millrace trains without Python.

import millrace
millrace.export(module, "network.safetensors", size=224)
"""

from typing import TYPE_CHECKING, Any

from millrace.errors import Refusal
from millrace.preprocessing import Preprocessing

if TYPE_CHECKING:
    from millrace.convert import export

__all__ = ["Preprocessing", "Refusal", "export"]


def __getattr__(name: str) -> Any:
    """PyTorch is imported late, so that the command can say that it is missing."""
    if name != "export":
        raise AttributeError(name)
    from millrace.convert import export

    return export
