"""SeaweedFS, for its Iceberg REST catalog. That has one warehouse, on SeaweedFS's own S3."""

import json
import os
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from peers import installed, process

_SERVICES = ["s3.port", "s3.port.iceberg", "master.port", "volume.port", "filer.port"]
# Each service takes this port too, above its own.
_GRPC = 10_000


@dataclass(frozen=True)
class Seaweed:
    """Its keys are those in the environment."""

    port: int

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def uri(self) -> str:
        return f"http://127.0.0.1:{self.port + 1}"


@contextmanager
def start_seaweed(folder: Path) -> Iterator[Seaweed]:
    seaweed = Seaweed(_first_of_free_ports())
    keys = {
        "accessKey": os.environ["AWS_ACCESS_KEY_ID"],
        "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        str(installed.peer("seaweed/bin/weed")),
        "server",
        "-dir=.",
        "-s3",
        "-s3.config=s3.json",
    ]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=100"]
    command += [f"-{name}={port}" for port, name in enumerate(_SERVICES, seaweed.port)]

    def has_warehouse() -> bool:
        if process.is_listening(seaweed.port + 1):
            with suppress(BotoCoreError, ClientError):
                tables = boto3.client("s3tables", "us-east-1", endpoint_url=seaweed.endpoint)
                return bool(tables.create_table_bucket(name="warehouse"))
        return False

    with process.serve("SeaweedFS", command, folder, has_warehouse):
        yield seaweed


def _first_of_free_ports() -> int:
    while True:
        first = random.randrange(12_000, 20_000)
        with suppress(OSError), ExitStack() as bound:
            for port in range(first, first + len(_SERVICES)):
                for each in (port, port + _GRPC):
                    bound.enter_context(socket.create_server(("127.0.0.1", each)))
            return first
