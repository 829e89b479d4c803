"""The shell, in a pseudo-terminal of 60 columns."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
from contextlib import contextmanager

from peers.process import TIMEOUT_SECONDS

PROMPT = "local.default> "
CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.raw = b""

    def type(self, keys, until):
        """Returns what was drawn from the keys until the pattern appeared, without colours."""
        start, text = len(self.raw), ""
        os.write(self.descriptor, keys.encode())
        while not re.search(until, text, flags=re.DOTALL):
            assert select.select([self.descriptor], [], [], TIMEOUT_SECONDS)[0], text
            self.raw += os.read(self.descriptor, 1 << 16)
            text = CONTROL_SEQUENCE.sub("", self.raw[start:].decode(errors="replace"))
        return text

    def enter(self, keys):
        """Returns what was drawn up to the next empty prompt."""
        return self.type(f"{keys}\r", f"\n.*{PROMPT}\r?$")


@contextmanager
def shell(lakelet, **variables):
    environment = lakelet.environment() | {"TERM": "xterm"}
    environment.pop("NO_COLOR", None)
    pid, descriptor = pty.fork()
    if pid == 0:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
        os.execve(lakelet.binary, [lakelet.binary], environment | variables)
    try:
        terminal = Terminal(descriptor)
        terminal.type("", PROMPT)
        yield terminal
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(descriptor)


def test_completion_and_a_fitted_table(lakelet):
    lakelet.query(
        "CREATE TABLE numbers AS SELECT value, repeat('x', 99) AS padding FROM range(999)"
    )
    with shell(lakelet) as terminal:
        terminal.type("SEL\t * FROM numb\t\rWHERE padd\t", "SELECT . FROM numbers.*WHERE padding")
        screen = terminal.type(" > '' ORDER BY 1;\r", r"999 rows \(40 shown\)")
        rows = re.findall(r"^│.*│", screen, flags=re.MULTILINE)
        assert {len(row) for row in rows} == {60}
        assert " 998 │ xxx" in rows[-1] and rows[-1].endswith("… │")
        assert b"\x1b[32mSELECT" in terminal.raw


def test_ctrl_c_stops_a_query_with_a_progress_bar(lakelet):
    lakelet.query("CREATE TABLE t AS SELECT value FROM range(1000000)")
    with shell(lakelet) as terminal:
        terminal.type("SELECT count(*) FROM t a, t b WHERE a.value + b.value < 0;\r", r"\d% \d+s")
        terminal.type("\x03", f"Cancelled.*{PROMPT}")
        terminal.type("INSERT INTO t SELECT * FROM range(1000000000000);\r", "rows written")
        terminal.type("\x03", f"Cancelled.*{PROMPT}")
        terminal.type("SELECT count(*) + 1 FROM t;\r", "1000001")


def test_commands_and_history(lakelet, tmp_path):
    (tmp_path / "a b.sql").write_text("SELECT 6 * 7 AS answer")
    with shell(lakelet, NO_COLOR="1") as terminal:
        terminal.type(".help\r", f"timer on.*{PROMPT}")
        terminal.type(".timr\r", f"did you mean `.timer`.*{PROMPT}")
        terminal.enter(".format csv")
        terminal.enter(".timer on")
        terminal.type(f".read {tmp_path}/a b.sql\r", f"answer\r\n42\r\ntime: .*{PROMPT}")
        terminal.type("CREATE SECRET s (TYPE s3, KEY_ID 'a', SECRET 'b');\r", f"time: .*{PROMPT}")
        assert not re.search(rb"\x1b\[[0-9;]*m", terminal.raw)
    with shell(lakelet) as terminal:
        terminal.type("\x1b[A\r", "│ +42 │")
