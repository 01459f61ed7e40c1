"""What `launch import` runs. It is also `python -m millrace`."""

import argparse
import ast
import sys
from pathlib import Path
from typing import Any

from millrace.errors import Refusal

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130


def sides(text: str) -> tuple[int, ...]:
    return tuple(map(count, text.lower().split("x", 1)))


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is no whole number from 1 on')
    return int(text)


def option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {key}=VALUE")
    try:
        return key, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return key, value


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "launch import", description="Turn a PyTorch module into a network file."
    )
    parser.add_argument("source")
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=sides)
    parser.add_argument("--classes", type=count)
    parser.add_argument("--features", action="store_true")
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--set", type=option, action="append", default=[])
    return parser.parse_args()


def summary(description: dict[str, Any]) -> str:
    height, width = description["preprocessing"]["size"]
    step, least = description["sizes"]["step"], description["sizes"]["least"]
    others = f"or any size from {least} on" + (f" in steps of {step}" if step > 1 else "") if step else "only"
    total = description["parameters"]
    return f"{description['source']}, {total:,} parameters, for images of {height} x {width} {others}"


def convert(options: argparse.Namespace) -> None:
    from millrace import convert, sources

    convert.check_replaceable(options.file)
    order = sources.Order(options.size, options.classes, options.features, options.random, dict(options.set))
    made = sources.make(options.source, order)
    description = convert.export(
        made.module,
        options.file,
        options.size,
        classes=options.classes,
        features=options.features,
        preprocessing=made.preprocessing,
        source=Path(options.source).name if ".py:" in options.source else options.source,
        arguments=made.arguments,
    )
    print(f"Wrote {options.file}: {summary(description)}")


def main() -> int:
    try:
        convert(parse())
    except Refusal as refusal:
        print(f"launch: {refusal}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except ModuleNotFoundError as error:
        remedy = "install it there, or name another interpreter in $PYTHON"
        print(f"launch: {sys.executable} has no {error.name}; {remedy}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except OSError as error:
        print(f"launch: {error}", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
