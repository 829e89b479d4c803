"""The arguments that `cargo xtask bench` gives a benchmark."""

import argparse
from pathlib import Path


def parse_arguments(*more_paths: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", required=True)
    parser.add_argument("--rounds", required=True, type=int)
    for path in ["--cache", "--binary", *more_paths]:
        parser.add_argument(path, required=True, type=Path)
    return parser.parse_args()
