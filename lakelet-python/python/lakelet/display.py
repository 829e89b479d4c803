"""The first rows of a result, for a notebook or a prompt."""

from typing import NamedTuple

ROWS = 10
_LONGEST_VALUE = 80
_MORE = f"The first {ROWS} rows."


class Preview(NamedTuple):
    columns: list[str]
    types: list[str]
    rows: list[list[str]]
    """One more than is shown, if there are more."""


def as_text(preview: Preview) -> str:
    lines = [
        list(map(_short, row)) for row in [preview.columns, preview.types, *preview.rows[:ROWS]]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(2, ["-" * width for width in widths])
    text = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return f"{text}\n{_MORE}" if len(preview.rows) > ROWS else text


def as_html(preview: Preview) -> str:
    from html import escape

    def line(tag: str, values: list[str]) -> str:
        cells = "".join(f"<{tag}>{escape(_short(value))}</{tag}>" for value in values)
        return f"<tr>{cells}</tr>"

    head = line("th", preview.columns) + line("td", preview.types)
    body = "".join(line("td", row) for row in preview.rows[:ROWS])
    more = f"<p>{_MORE}</p>" if len(preview.rows) > ROWS else ""
    # The classes keep a notebook from taking text between dollar signs for a formula.
    table = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{table}<thead>{head}</thead><tbody>{body}</tbody></table>{more}"


def _short(value: str) -> str:
    if len(value) > _LONGEST_VALUE:
        value = value[: _LONGEST_VALUE - 1] + "…"
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in value)
