"""MIT's Kerberos KDC. Each principal has a keytab, named by its first part."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peers import installed, process

REALM = "LAKE.TEST"
BRIEF_SECONDS = 12
# With the longest life of their tickets.
_PRINCIPALS = {
    "hive/localhost": "1d",
    "hdfs/localhost": "1d",
    "analyst": "1d",
    "brief": f"{BRIEF_SECONDS}s",
}


@dataclass(frozen=True)
class Kdc:
    port: int
    folder: Path

    @property
    def variables(self) -> dict[str, str]:
        """What lets a client find it."""
        return {"KRB5_CONFIG": str(self.folder / "krb5.conf")}

    @property
    def java_option(self) -> str:
        return f"-Djava.security.krb5.conf={self.folder / 'krb5.conf'}"

    def keytab(self, name: str) -> str:
        return str(self.folder / f"{name}.keytab")

    def kinit(self, name: str, cache: Path, life: str = "1d") -> None:
        self.run("bin/kinit", "-l", life, "-c", str(cache), "-kt", self.keytab(name), name)

    def run(self, program: str, *arguments: str) -> None:
        command = [str(installed.peer("kerberos") / program), *arguments]
        subprocess.run(command, env=self.environment(), check=True, capture_output=True)

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables, "KRB5_KDC_PROFILE": str(self.folder / "krb5.conf")}


def wrong_clock(offset: str) -> dict[str, str]:
    """The variables that move a program's clock, as by `+1h`."""
    library = installed.peer("kerberos/lib/faketime/libfaketimeMT.so.1")
    return {"LD_PRELOAD": str(library), "FAKETIME": offset, "DONT_FAKE_MONOTONIC": "1"}


@contextmanager
def start_kdc(folder: Path) -> Iterator[Kdc]:
    kdc = Kdc(process.free_port(), folder)
    (folder / "krb5.conf").write_text(
        f"""[libdefaults]
  default_realm = {REALM}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[realms]
  {REALM} = {{
    kdc = 127.0.0.1:{kdc.port}
    kdc_listen = 127.0.0.1:{kdc.port}
    kdc_tcp_listen = 127.0.0.1:{kdc.port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
[logging]
  kdc = STDERR
"""
    )
    kdc.run("sbin/kdb5_util", "create", "-s", "-P", "master")
    admin = partial(kdc.run, "sbin/kadmin.local", "-p", "admin")
    for principal, life in _PRINCIPALS.items():
        admin("addprinc", "-randkey", "-maxlife", life, principal)
        admin("ktadd", "-k", kdc.keytab(principal.split("/")[0]), principal)
    command = [str(installed.peer("kerberos/sbin/krb5kdc")), "-n"]
    with process.serve(
        "the KDC", command, folder, partial(process.is_listening, kdc.port), kdc.environment()
    ):
        yield kdc
