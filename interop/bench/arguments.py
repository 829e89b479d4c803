"""The arguments that every benchmark takes."""

import argparse
from pathlib import Path


def parser(subject: str, *, scale: str = "1", rounds: int = 3) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(f"cargo xtask bench {subject}")
    common.add_argument("--scale", default=scale, help="the scale factor of the data")
    common.add_argument(
        "--rounds", default=rounds, type=int, help="the turns that each engine gets"
    )
    for given_by_xtask in ["--cache", "--binary"]:
        common.add_argument(given_by_xtask, required=True, type=Path, help=argparse.SUPPRESS)
    return common
