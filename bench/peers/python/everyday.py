"""Asks an engine an everyday query and prints the seconds that it took, or checks an answer."""

import argparse
import json
import time
from pathlib import Path

from answers import difference
from engines import ENGINES, Question


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    ask = commands.add_parser("ask")
    ask.add_argument("engine", choices=ENGINES)
    ask.add_argument("question", type=lambda text: Question(**json.loads(text)))
    ask.add_argument("target", type=Path)
    check = commands.add_parser("check")
    check.add_argument("found", type=Path)
    check.add_argument("expected", type=Path)
    check.add_argument("--ordered", action="store_true")
    arguments = parser.parse_args()

    if arguments.command == "check":
        raise SystemExit(difference(arguments.found, arguments.expected, arguments.ordered))
    run = ENGINES[arguments.engine](arguments.question, arguments.target)
    started = time.perf_counter()
    run()
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
