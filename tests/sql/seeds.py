"""The command line of a comparison that runs one case for each of many seeds."""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

Check = Callable[[Path, Path, int], None]


class Disagreement(Exception):
    pass


def report(check: Check, host: Path, keep: Path | None, seed: int) -> str | None:
    """None if the engines agree."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            check(host, keep or Path(scratch), seed)
        except Disagreement as disagreement:
            return f"seed {seed}: {disagreement}"
    return None


def run_seeds(check: Check, description: str | None, cases: str, usual_count: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("host", type=Path)
    parser.add_argument(f"--{cases}", dest="count", type=int, default=usual_count)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the files of one case in")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + (1 if arguments.keep else arguments.count))
    failures = 0
    with ProcessPoolExecutor() as pool:
        for text in pool.map(partial(report, check, arguments.host.resolve(), arguments.keep), seeds, chunksize=10):
            if text:
                failures += 1
                print(text, end="\n\n", flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} {cases} agree")
    return 1 if failures else 0
