"""The findings of a run as text, the gravest and the smallest first."""

from collections import defaultdict

from random_queries.answers import Answer, unmatched
from random_queries.judge import Outcome
from random_queries.run import Finding, Results

_EXAMPLES = {
    Outcome.WRONG: 100,
    Outcome.PANIC: 3,
    Outcome.REFUSED: 2,
    Outcome.UPHELD: 20,
    Outcome.SKIPPED: 0,
}


def summary(results: Results) -> str:
    counts = ", ".join(f"{results.count(outcome)} {outcome.value}" for outcome in Outcome)
    with_rows = f"{results.same_with_rows} of the same answers have rows"
    return f"seed {results.seed}, {results.total} queries: {counts}; {with_rows}"


def report(results: Results) -> str:
    lines = []
    for outcome, examples in _EXAMPLES.items():
        by_cause = defaultdict(list)
        for finding in results.findings:
            if finding.verdict.outcome is outcome:
                by_cause[finding.verdict.cause].append(finding)
        for cause, findings in sorted(by_cause.items(), key=lambda item: -len(item[1])):
            findings.sort(key=lambda it: (not it.is_shrunk, len(it.query.node.render())))
            numbers = " ".join(str(finding.number) for finding in findings[:12])
            lines.append(f"== {len(findings)} {outcome.value}: {cause} (queries {numbers})")
            shown = [finding for finding in findings if finding.is_shrunk] or findings[:1]
            lines += [describe(results.seed, finding) for finding in shown[:examples]]
    return "\n".join([*lines, summary(results)])


def describe(seed: int, finding: Finding) -> str:
    expected, actual = finding.verdict.expected, finding.verdict.actual
    lines = [f"-- --seed {seed} --replay {finding.number}"]
    lines += [f"{it};" for it in [*finding.settings.statements(), finding.query.node.render()]]
    lines.append(f"   Lakelet: {actual.describe()}")
    if actual.error is None:
        lines.append(f"   DuckDB:  {expected.describe()}")
    if actual.error is None and expected.error is None and len(set(actual.rows)) > 3:
        for name, one, other in [("Lakelet", actual, expected), ("DuckDB", expected, actual)]:
            lines.append(f"   only {name}: {Answer(unmatched(one.rows, other.rows)).describe()}")
    return "\n".join(lines) + "\n"
