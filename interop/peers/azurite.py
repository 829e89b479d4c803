"""Azurite, Microsoft's emulator of Azure's blob storage. It has one container, `lake`."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow.fs import AzureFileSystem

from peers import installed, process

ACCOUNT = "testaccount"
KEY = base64.b64encode(b"the key of the test account").decode()


@dataclass(frozen=True)
class Azurite:
    port: int

    def file_system(self) -> Any:
        address = f"127.0.0.1:{self.port}"
        return AzureFileSystem(
            ACCOUNT,
            account_key=KEY,
            blob_storage_authority=address,
            blob_storage_scheme="http",
            dfs_storage_authority=address,
            dfs_storage_scheme="http",
        )

    def put(self, container: str, files: Mapping[str, bytes]) -> None:
        file_system = self.file_system()
        for name, contents in files.items():
            with file_system.open_output_stream(f"{container}/{name}", compression=None) as blob:
                blob.write(contents)

    def create_secret(self, key: str = KEY) -> str:
        """The statement that lets Lakelet in."""
        return f"""CREATE SECRET azurite (TYPE azure, KEY_ID '{ACCOUNT}', SECRET '{key}',
                   ENDPOINT 'http://127.0.0.1:{self.port}/{ACCOUNT}')"""


@contextmanager
def start_azurite(folder: Path) -> Iterator[Azurite]:
    azurite = Azurite(process.free_port())
    command: process.Command = [
        installed.peer("azurite/node_modules/.bin/azurite-blob"),
        *["--blobHost", "127.0.0.1", "--blobPort", str(azurite.port), "--inMemoryPersistence"],
        *["--silent", "--skipApiVersionCheck", "--disableTelemetry"],
    ]
    is_ready = partial(process.is_listening, azurite.port)
    variables = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with process.serve("Azurite", command, folder, is_ready, variables):
        azurite.file_system().create_dir("lake")
        yield azurite
