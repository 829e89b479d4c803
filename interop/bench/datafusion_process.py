"""Times queries in stock DataFusion, on folders of Parquet files. It is run as a script."""

import json
import pickle
import sys
import time

from datafusion import SessionConfig, SessionContext

job = json.load(sys.stdin)
# With doubles, `0.06 + 0.01` is not 0.07, and TPC-H's query 6 loses rows.
context = SessionContext(SessionConfig({"datafusion.sql_parser.parse_float_as_decimal": "true"}))
for name, folder in job["folders"].items():
    context.register_parquet(name, folder)
results = []
for query in job["queries"]:
    start = time.perf_counter()
    batches = context.sql(query).collect()
    seconds = time.perf_counter() - start
    rows = [row for batch in batches for row in zip(*(it.to_pylist() for it in batch), strict=True)]
    results.append((seconds, rows))
pickle.dump(results, sys.stdout.buffer)
