"""Times queries in DuckDB. It is run as a script, by the Python of either version."""

import json
import pickle
import sys
import time

import duckdb

job = json.load(sys.stdin)
offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
with duckdb.connect(job["database"], config=dict(offline)) as connection:
    for extension in job["extensions"]:
        connection.load_extension(extension)
    for statement in job["setup"]:
        connection.execute(statement)
    results = []
    for query in job["queries"]:
        start = time.perf_counter()
        rows = connection.execute(query).fetchall()
        results.append((time.perf_counter() - start, rows))
pickle.dump(results, sys.stdout.buffer)
