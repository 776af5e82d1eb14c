"""A table as NumPy arrays, by column name."""

import numbers
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas

# Large enough to match values that were rounded to single precision.
RELATIVE_TOLERANCE = 1e-7


class Columns(dict[str, NDArray[Any]]):
    """A dict of equal-length arrays. A missing numeric value is NaN."""

    @classmethod
    def _from_core(cls, table: Mapping[str, Any]) -> Self:
        return cls(
            (name, np.array(cells[0], dtype=str)[cells[1]] if isinstance(cells, tuple) else cells)
            for name, cells in table.items()
        )

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"no column is named {name!r}; choose from {', '.join(self)}")

    def where(self, **values: object) -> "Columns":
        """Selects the rows that match `values`, as in `where(variant="a", step=[0, 5000])`.

        Raises KeyError for a value that no row has.
        """
        rows = Columns(self)
        for name, requested in values.items():
            mask = np.zeros(len(rows[name]), bool)
            for value in np.array(requested, object).flat:
                mask |= _find_matching_rows(name, rows[name], value)
            rows = Columns({key: column[mask] for key, column in rows.items()})
        return rows

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(dict(self))

    def __repr__(self) -> str:
        row_count = len(next(iter(self.values()), ()))
        return f"<learnsim.{type(self).__name__}: {row_count} rows of {', '.join(self)}>"


class Theory(Columns):
    """The columns of `learnsim theory`."""

    @property
    def curves(self) -> Columns:
        """Returns self, so that the same code can read a Theory or a Result."""
        return self


def _find_matching_rows(name: str, column: NDArray[Any], value: object) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = np.zeros(len(column), bool)
    if isinstance(value, numbers.Real) and column.dtype.kind in "fU":
        cells = column if column.dtype.kind == "f" else _parse_numbers(column)
        # Prefer an exact match. Otherwise use a tolerance, because a computed value, such as one
        # from np.linspace, may differ from the literal 0.3.
        mask = cells == float(value)
        if not mask.any():
            mask = np.isclose(
                cells, float(value), rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=cells is column
            )
    elif isinstance(value, str) == (column.dtype.kind == "U"):
        mask = column == value
    if not mask.any():
        distinct_values = np.unique(column).tolist()
        displayed_values = (
            map(repr, distinct_values)
            if len(distinct_values) <= 12
            else [*map(repr, distinct_values[:6]), f"… {distinct_values[-1]!r}"]
        )
        hint = (
            f"choose from {', '.join(displayed_values)}" if distinct_values else "there are no rows"
        )
        raise KeyError(f"no row has {name} = {value!r}; {hint}")
    return mask


def _parse_numbers(column: NDArray[Any]) -> NDArray[Any]:
    """Parses the text column of a swept key with mixed values. Non-numeric text becomes NaN."""
    texts, codes = np.unique(column, return_inverse=True)
    levels = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        with suppress(ValueError):
            levels[index] = float(text)
    return levels[codes]
