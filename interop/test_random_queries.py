"""Random queries over tables of every format, beside DuckDB."""

import re
from dataclasses import replace

from random_queries.answers import same_rows
from random_queries.engines import DuckDbEngine, Settings
from random_queries.judge import Judge, Outcome
from random_queries.nodes import Dialect
from random_queries.queries import random_query
from random_queries.report import report
from random_queries.run import Results, Runner, blocks, tables_of
from random_queries.shrink import shrink

SEED = 1


def test_answers_are_those_of_duckdb(lakelet):
    runner = Runner(lakelet.binary, SEED, shrinks_per_error=1, shrinks_of_wrong_answers=3)
    results = Results(SEED)
    for numbers in blocks(600):
        results.add(runner.run_block(numbers))
    assert results.passed(), report(results)
    assert results.count(Outcome.SKIPPED) < results.total / 50, report(results)
    assert results.same_with_rows > 0.4 * results.total


def test_each_query_has_one_right_answer():
    tables = tables_of(SEED, 0)
    backwards = [replace(it, inserts=[rows[::-1] for rows in it.inserts[::-1]]) for it in tables]
    engines = DuckDbEngine(tables), DuckDbEngine(backwards)
    for number in range(500):
        query = random_query(str(number), tables)
        sql = query.node.render(Dialect.DUCKDB)
        first, second = (engine.ask(sql, Settings()) for engine in engines)
        assert same_rows(first.rows, second.rows, query.is_ordered), sql


def test_a_planted_fault_is_found_and_shrunk():
    tables = tables_of(SEED, 0)
    duckdb = DuckDbEngine(tables)

    class LosesUnmatchedRows:
        def ask(self, _lakelet_sql, settings):
            return duckdb.ask(duckdb_sql.replace("LEFT JOIN", "JOIN"), settings)

    def is_wrong(query):
        nonlocal duckdb_sql
        duckdb_sql = query.node.render(Dialect.DUCKDB)
        verdict = Judge(LosesUnmatchedRows(), duckdb).verdict(query, Settings())
        return verdict.outcome is Outcome.WRONG

    duckdb_sql = ""
    queries = (random_query(str(number), tables) for number in range(500))
    query = next(it for it in queries if len(it.node.render()) > 600 and is_wrong(it))
    smallest = shrink(query.node, lambda node: is_wrong(replace(query, node=node)))
    assert is_wrong(replace(query, node=smallest))
    assert len(re.findall("JOIN", smallest.render())) == 1
    assert len(smallest.render()) < 200
