"""Threads, Ctrl-C, `fork` and exit, in an environment that has only the wheel."""

import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from textwrap import dedent

import pytest

from peers import process
from peers.http_proxy import start_http_proxy
from peers.installed import REPOSITORY, SITE_PACKAGES

ENDLESS = "SELECT sum(hash) FROM (SELECT value % 7 AS hash FROM range(1000000000000000))"


@contextmanager
def started(script, installed, *arguments):
    command = [installed.binary.with_name("python"), "-u", "-c", dedent(script), *arguments]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        command, env=installed.environment(), cwd="/", text=True, **pipes
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def ending(child):
    printed, messages = child.communicate(timeout=process.TIMEOUT_SECONDS)
    assert child.returncode == 0, messages
    return printed.splitlines()


def printed_by(script, installed):
    with started(script, installed) as child:
        return ending(child)


def test_the_command(installed):
    demo = subprocess.check_output([installed.binary, "demo"], env=installed.environment(), cwd="/")
    assert b"Norway" in demo
    assert installed.query("SELECT count(*) > 0 FROM demo.products") == [(True,)]
    assert "does not exist" in installed.error("SELECT * FROM missing")
    command = installed.command("SELECT 1 AS begun", ENDLESS)
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=installed.environment(), text=True, **pipes) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        _, messages = child.communicate(timeout=process.TIMEOUT_SECONDS)
    assert (child.returncode, messages) == (130, "error: interrupted\n")


def test_the_example_in_the_readme(installed):
    (example,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)
    subprocess.check_output([installed.binary, "demo"], env=installed.environment())
    assert printed_by(example, installed) == re.findall(r"# prints (.*)", example)


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_the_examples_in_the_docs(api, metastore, installed):
    subprocess.check_output([installed.binary, "demo"], env=installed.environment())
    page = (REPOSITORY / "docs/python.md").read_text()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example.replace("thrift://metastore:9083", metastore.uri), names)
    assert names["db"].sql("SELECT * FROM stock ORDER BY name").fetchall() == [
        ("canoe", 4),
        ("paddle", 9),
        ("tent", 2),
    ]


def test_threads_share_a_connection(db):
    db.sql("CREATE TABLE t (n BIGINT) WITH (format = 'iceberg')")

    def work(n):
        inserted = db.sql("INSERT INTO t SELECT $n FROM range($n)", n=n).rowcount
        return inserted, db.sql("SELECT count(*) FROM t WHERE n = ?", n).fetchall()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(1, 9))) == [(n, [(n,)]) for n in range(1, 9)]


def test_closing_cancels_what_another_thread_runs(api, db):
    result = db.sql(ENDLESS)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(result.fetchall)
        assert db.sql("SELECT 1").fetchall() == [(1,)]
        db.close()
        with pytest.raises(api.Error, match="cancelled|closed"):
            running.result(process.TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    "work",
    [
        "db.sql(query).fetchall()",
        "db.sql(query).to_arrow()",
        "pyarrow.table(db.sql(query))",
        "polars.DataFrame(db.sql(query))",
        "db.sql('CREATE TABLE t AS ' + query)",
    ],
)
def test_ctrl_c_cancels_a_statement(work, installed):
    # The timer's thread runs only if the GIL is released.
    script = f"""
        import os, signal, sys, threading
        sys.path.append({str(SITE_PACKAGES)!r})
        import lakelet, polars, pyarrow
        db, query = lakelet.connect(), {ENDLESS!r}
        try:
            threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                {work}
            finally:
                str(query)
        except KeyboardInterrupt:
            print(db.sql("SHOW TABLES").fetchall(), db.sql("SELECT 1").fetchall())
    """
    assert printed_by(script, installed) == ["[] [(1,)]"]


@contextmanager
def held_commit(minio, installed, name):
    """A table, whose next commit waits inside the store until the second event is set."""
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        if request.method == "PUT" and "_delta_log" in request.target:
            reached.set()
            released.wait(process.TIMEOUT_SECONDS)
        return False

    options = f"format = 'delta', location = 's3://lake/python/{name}'"
    installed.query(minio.create_secret(), f"CREATE TABLE t (n INT) WITH ({options})")
    with start_http_proxy(minio.port) as proxy:
        proxy.has_expired = hold
        try:
            yield minio.create_secret(endpoint=proxy.endpoint), reached, released
        finally:
            released.set()


def test_ctrl_c_waits_for_a_commit_and_tells_of_it(installed, minio):
    script = """
        import signal, sys, warnings, lakelet
        def interrupt(*_):
            print("interrupted")
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt)
        warnings.showwarning = lambda message, *_: print(message)
        db = lakelet.connect()
        db.sql(sys.argv[1])
        try:
            db.sql("INSERT INTO t VALUES (7)")
        except KeyboardInterrupt:
            print(db.sql("SELECT * FROM t").fetchall())
    """
    with (
        held_commit(minio, installed, "interrupted") as (secret, reached, released),
        started(script, installed, secret) as child,
    ):
        assert reached.wait(process.TIMEOUT_SECONDS)
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == "interrupted\n"
        released.set()
        assert ending(child) == ["1 row inserted into local.default.t", "[(7,)]"]


def test_the_exit_waits_for_a_commit_and_for_no_query(installed, minio):
    script = f"""
        import atexit, sys, threading
        atexit.register(lambda: print(db.sql("SELECT * FROM t").fetchall()))
        import lakelet
        atexit.register(print, "exiting")
        db = lakelet.connect()
        db.sql(sys.argv[1])
        unread = db.cursor().execute("SELECT * FROM range(1000000000000000)")
        for work in [lambda: db.sql("INSERT INTO t VALUES (7)"), db.sql({ENDLESS!r}).fetchall]:
            threading.Thread(target=work, daemon=True).start()
        input()
    """
    with (
        held_commit(minio, installed, "exited") as (secret, reached, released),
        started(script, installed, secret) as child,
    ):
        assert reached.wait(process.TIMEOUT_SECONDS)
        print(file=child.stdin, flush=True)
        assert child.stdout.readline() == "exiting\n"
        released.set()
        assert ending(child)[-1] == "[(7,)]"


def test_a_forked_child(installed):
    script = """
        import os, sys, lakelet
        def in_a_child(*works):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                return
            for work in works:
                try:
                    print(work())
                except lakelet.InterfaceError as error:
                    print(error)
            sys.exit()
        def anew():
            return lakelet.connect().sql("CREATE TABLE t AS SELECT 7 AS n").rowcount

        in_a_child(anew)
        db = lakelet.connect()
        result = db.sql("SELECT * FROM t")
        cursor = db.cursor().execute("SELECT * FROM range(1000000000000000)")
        in_a_child(lambda: db.sql("SELECT 1"), result.fetchall, cursor.fetchall, anew, db.close)
        print(result.fetchall(), len(cursor.fetchmany(100000)))
    """
    early, *refusals, closed, in_the_parent = printed_by(script, installed)
    assert (early, closed, in_the_parent) == ("1", "None", "[(7,)] 100000")
    assert ["forked from one that had connected" in line for line in refusals] == [True] * 4
