"""Prints the median radius that `prove --radius` proves around a target's seeds, in grey levels.

    python benchmarks/radius.py TARGET [--time 60] [--data PATH]

The time is in CPU seconds, so a busy machine changes little.
"""

import argparse
import tempfile
import time
from unittest import mock

from neurofuzz.prove import prove


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("--time", type=float, default=60)
    parser.add_argument("--data")
    with tempfile.TemporaryDirectory() as out, mock.patch("time.perf_counter", time.process_time):
        radii = prove(out=out, radius=True, report=False, **vars(parser.parse_args())).summary.radius
    print("Proved:", *(each.proved for each in radii.seeds))
    print("Violated:", *(each.violated for each in radii.seeds))
    print(f"Medians: {radii.proved} proved, {radii.violated} violated.")


if __name__ == "__main__":
    main()
