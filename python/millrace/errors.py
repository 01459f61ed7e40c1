"""What the converter raises."""


class Refusal(Exception):
    """The module cannot become a network file. The message says why, and nothing has been written."""


class Unsupported(Exception):
    """A rule cannot take these arguments. That matters only if an output depends on its result."""


def place(module: str) -> str:
    return f"the module {module}" if module else "the module's own forward"
