"""Writing small tables, and reading them back as the product does."""

from datetime import UTC, datetime

import numpy as np

from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.tally import Tally

EIGHT_S = datetime(2024, 3, 14, 8, tzinfo=UTC).timestamp()


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def read(source, tally=None, **options):
    return read_table(source, ColumnOptions(**options), tally or Tally(), need_labels=False)


def points(table):
    """Each field's values, with None for a missing one."""
    names = [column.name + (f"={category}" if category else "") for column, category in table.schema.fields()]
    columns = table.records.readings().T.round(4).tolist()
    return {
        name: [None if np.isnan(value) else value for value in column]
        for name, column in zip(names, columns, strict=True)
    }


def after_eight_s(table):
    """The rows' times, from 2024-03-14 08:00 UTC."""
    return (table.records.time_s - EIGHT_S).round(3).tolist()
