"""Keeps services running for manual work. This is `cargo xtask services`."""

import argparse
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from peers import process
from peers.metastore import start_metastore
from peers.trino import start_trino


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trino", action="store_true")
    with_trino = parser.parse_args().trino

    process.unwind_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="lakelet-")))
        metastore = running.enter_context(start_metastore(folder / "metastore"))
        print(f"export LAKELET_TEST_HMS_URI={metastore.uri}")
        print(f"export LAKELET_TEST_WAREHOUSE={metastore.warehouse}", flush=True)
        if with_trino:
            trino = running.enter_context(start_trino(folder / "trino", metastore))
            print(f"# Trino is at http://127.0.0.1:{trino.port}")
        print("# Ctrl-C stops the services and deletes their data.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
