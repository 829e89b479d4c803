"""Runs the `lakelet` binary as a user would."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

from peers import process
from peers.rows import Row


@dataclass(frozen=True)
class Lakelet:
    """Each call is one process. Only the embedded catalog, in `home`, outlasts it."""

    binary: Path
    home: Path
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def on(self, uri: str, schema: str = "default") -> "Lakelet":
        """The same binary, with a schema of that metastore as its default."""
        return replace(self, arguments=(uri, "--default-schema", schema))

    def with_variables(self, **variables: str) -> "Lakelet":
        """The same binary, with more in its environment."""
        return replace(self, variables={**self.variables, **variables})

    def with_catalog(self, name: str, **options: str) -> "Lakelet":
        """The same binary, with this catalog as its default."""
        variables = {f"LAKELET_CATALOGS__{name}__{k}".upper(): v for k, v in options.items()}
        return self.with_variables(LAKELET_DEFAULT_CATALOG=name, **variables)

    def doctor(self) -> str:
        """What `lakelet doctor` says of a setup that must be wrong."""
        done = self._run([self.binary, *self.arguments, "doctor"])
        if done.returncode != 1 or "panicked" in done.stderr:
            raise AssertionError(f"the doctor exited with status {done.returncode}:\n{done.stderr}")
        return done.stdout + done.stderr

    def query(self, *statements: str) -> list[Row]:
        """Runs the statements, and returns all the rows printed, with exact numbers."""
        done = self.run(*statements)
        if done.returncode != 0:
            raise AssertionError(f"lakelet exited with status {done.returncode}:\n{done.stderr}")
        return parse_rows(done.stdout)

    def error(self, *statements: str) -> str:
        """Runs statements of which one must fail cleanly, and returns the message."""
        done = self.run(*statements)
        if done.returncode != 1 or "panicked" in done.stderr:
            output = done.stdout + done.stderr
            raise AssertionError(f"expected an error, got status {done.returncode}:\n{output}")
        return done.stderr

    def run(self, *statements: str) -> subprocess.CompletedProcess[str]:
        return self._run(self.command(*statements))

    def _run(self, command: process.Command) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=process.TIMEOUT_SECONDS,
        )

    def command(self, *statements: str) -> process.Command:
        return [self.binary, *self.arguments, "--format", "jsonl", "-c", ";\n".join(statements)]

    def environment(self) -> dict[str, str]:
        settings = ("LAKELET_", "HADOOP_", "HIVE_", "KRB5")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
        return inherited | {"LAKELET_HOME": str(self.home), **self.variables}


def parse_rows(jsonl: str) -> list[Row]:
    # Not `splitlines`, which also splits at characters that JSON leaves unescaped.
    lines = filter(None, jsonl.split("\n"))
    return [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]
