"""From a pandas DataFrame, or a Parquet file, to a frame."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.dtypes import StringDType

from simnet.io.files import composed, read_bytes
from simnet.io.frame import Frame, Labels, Wanted
from simnet.io.numerals import LARGEST, column_of_numbers, decimal_mark, written_number
from simnet.io.sheet import Sheet, no_column, places_of
from simnet.schema.errors import InputError
from simnet.schema.in_memory import InMemory


class HeldTable(InMemory):
    """A copy of a DataFrame. Only the columns that were read are saved: others may be private."""

    def __init__(self, table: Any) -> None:
        from pandas.util import hash_pandas_object

        self.table = _flat(table)
        hashed = hashlib.sha256(repr(self.table.dtypes.to_dict()).encode())
        hashed.update(hash_pandas_object(self.table, index=False).to_numpy().data)
        self.name = f"table-{hashed.hexdigest()[:16]}.parquet"
        self._used: set[int] = set()

    def read(self, wanted: Wanted) -> Frame:
        places = _places(self.table, wanted, "the DataFrame")
        self._used.update(places.values())
        return _frame(self.table, places, wanted, "the DataFrame")

    def content(self, twins: Iterable[Self]) -> bytes:
        used = sorted(set().union(*(each._used for each in twins)))
        return bytes(self.table.iloc[:, used].to_parquet(index=False))


def read_parquet(path: Path, wanted: Wanted) -> Frame:
    import pandas as pd

    content = io.BytesIO(read_bytes(path))
    try:
        table = _flat(pd.read_parquet(content))
    except (ValueError, OSError):
        raise InputError(f"{path} is not a Parquet file, or is damaged.") from None
    return _frame(table, _places(table, wanted, str(path)), wanted, str(path))


def _flat(table: Any) -> Any:
    """A copy with a named index among its columns, and text for what Parquet might not hold."""
    import pandas as pd

    levels = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(levels or None, drop=not levels)
    for place, dtype in enumerate(table.dtypes):
        column = table.iloc[:, place]
        if hasattr(column, "sparse"):
            table.isetitem(place, column := column.sparse.to_dense())
        if dtype.kind not in "biufmM" and not isinstance(dtype, pd.StringDtype):
            table.isetitem(place, column.map(str, na_action="ignore").astype("string"))
    return table.set_axis([composed(str(name)) for name in table.columns], axis=1).copy()


def _places(table: Any, wanted: Wanted, origin: str) -> dict[str, int]:
    if wanted.names and len(wanted.names) != table.shape[1]:
        raise InputError(f"{origin} has {table.shape[1]} columns, and `names` {len(wanted.names)}.")
    header, places = list(wanted.names or table.columns), {}
    for name in wanted.columns:
        if not (matches := places_of(name, header)):
            raise InputError(f"{origin} has {no_column(wanted.columns, header)}")
        if len(matches) > 1:
            raise InputError(f"{origin} has {len(matches)} columns called {name!r}. Rename one.")
        places[name] = matches[0]
    return places


def _frame(table: Any, places: dict[str, int], wanted: Wanted, origin: str) -> Frame:
    def place(row: int) -> str:
        return f"{origin}, row {row}"

    if not len(table):
        raise InputError(f"{origin} has no rows.")
    numbers, texts = {}, {}
    for name in wanted.numeric:
        column = table.iloc[:, places[name]]
        if column.dtype.kind in "biuf":
            numbers[name] = column.to_numpy(float, na_value=np.nan, copy=True)
        if column.dtype.kind == "f" and column.dtype.itemsize == 4:  # Where −99.9 is not −99.9.
            codes = np.array([written_number(mark, ".") for mark in wanted.numeric[name]], "f4")
            numbers[name][np.isin(numbers[name], codes)] = np.nan
        if name not in numbers or (np.abs(numbers[name]) > LARGEST).any():
            labels = _labels(column)
            texts[name] = np.array(labels.texts, StringDType())[labels.codes]
    sheet = Sheet(origin, ",", texts, np.arange(len(table)), "row")
    mark = wanted.decimal or decimal_mark(sheet, list(texts))
    numbers |= {k: column_of_numbers(sheet, k, mark, wanted.numeric[k]) for k in texts}
    textual = {name: _labels(table.iloc[:, places[name]]) for name in wanted.textual}
    return Frame(len(table), numbers, textual, place)


def _labels(column: Any) -> Labels:
    """A gap makes pandas hold whole numbers as floats, which a file would not."""
    codes, values = column.factorize(use_na_sentinel=False)
    whole = column.dtype.kind == "f"
    written = values.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan) if whole else values
    texts = [
        "" if gap else str(value).removesuffix(".0") if whole else composed(str(value)).strip()
        for value, gap in zip(written, values.isna(), strict=True)
    ]
    return Labels.joined([Labels(texts, codes)])
