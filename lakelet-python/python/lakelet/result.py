"""What a statement gives."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from lakelet import _native, display
from lakelet.errors import InterfaceError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]


class Result:
    """A query runs each time that it is read, on the versions of its tables at `sql()`."""

    def __init__(self, rows: _native.Rows | None, changed: int | None, reports: list[str]) -> None:
        self._rows = rows
        self._preview: display.Preview | None = None
        self.columns = [name for name, _ in rows.columns()] if rows else []
        self.types = [name for _, name in rows.columns()] if rows else []
        self.rowcount = -1 if changed is None else changed
        """How many rows the statement inserted, updated or deleted, or else -1."""
        self.message = "\n".join(reports)
        """What the statement did, such as `3 rows inserted into local.default.t`."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._query().stream()

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(iter(self._query().read().fetch, []))

    def fetchall(self) -> list[Row]:
        return list(self)

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        # `pyarrow.table` would import pandas, which can take longer than the query.
        return pyarrow.RecordBatchReader.from_stream(self._query().collect()).read_all()

    def to_batches(self) -> pyarrow.RecordBatchReader:
        """Holds only a few batches at a time."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Where NumPy would turn integers into floats, to hold a NULL, pandas's own types serve."""
        import pandas
        from pyarrow import types

        table = self.to_arrow()
        exact = {}
        for column in table.columns:
            if types.is_nested(column.type):
                exact[column.type] = pandas.ArrowDtype(column.type)
            elif types.is_integer(column.type) and column.null_count:
                name = str(column.type).replace("u", "U").replace("i", "I")
                exact[column.type] = pandas.api.types.pandas_dtype(name)
        return table.to_pandas(types_mapper=exact.get)

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self._query().collect())

    def __repr__(self) -> str:
        return display.as_text(self._first_rows()) if self._rows else self.message or "OK"

    def _repr_html_(self) -> str | None:
        return display.as_html(self._first_rows()) if self._rows else None

    def _first_rows(self) -> display.Preview:
        # A notebook asks for both forms.
        if self._preview is None:
            rows = self._query().preview(display.ROWS + 1)
            self._preview = display.Preview(self.columns, self.types, rows)
        return self._preview

    def _query(self) -> _native.Rows:
        if self._rows is None:
            raise InterfaceError("the statement is no query, and has no rows")
        return self._rows
