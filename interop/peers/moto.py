"""moto, as an emulator of AWS Glue. It neither pages nor checks keys or `VersionId`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import boto3

from peers import process


@dataclass(frozen=True)
class Moto:
    port: int

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self) -> Any:
        return boto3.client("glue", os.environ["AWS_REGION"], endpoint_url=self.endpoint)


@contextmanager
def start_moto(folder: Path) -> Iterator[Moto]:
    moto = Moto(process.free_port())
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(moto.port)]
    with process.serve("moto", command, folder, partial(process.is_listening, moto.port)):
        yield moto
