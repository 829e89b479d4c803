"""The `lakelet` command."""

import signal
import sys

from lakelet import _native


def main() -> int:
    # The program answers Ctrl-C itself, and Python must not raise it again afterwards.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["lakelet", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
