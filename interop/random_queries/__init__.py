"""Seeded random queries, whose answers are compared with DuckDB's.

`queries` builds a typed tree that renders as each engine's SQL, `judge` runs it, `shrink` cuts a
failure down, and `run` ties them together. A seed and a number decide a query, its tables and its
settings, so any one can be replayed alone.
"""
