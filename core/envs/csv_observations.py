"""Observations in a text table, as NumPy, pandas and spreadsheets write one."""

import csv
import re
from io import StringIO

import numpy as np
from numpy.typing import NDArray

from flare.formats.refusal import RefusalError, quoted

MAX_CSV_BYTES = 32 * 2**20
OBSERVATION_NAME = re.compile(r"(obs|observations?|states?)(?![a-z])", re.IGNORECASE)

_INDEX_NAME = re.compile(r"|index|unnamed: 0", re.IGNORECASE)
_OTHER_NAME = re.compile(r"(act|action|rew|reward|done|terminated|truncated|next)s?(?![a-z])", re.I)
_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_MAX_HEADING_ROWS = 10

_Row = tuple[int, list[str]]


def read_csv(data: bytes) -> NDArray[np.float64]:
    """Without its titles, its header, and an index column. Raises RefusalError."""
    rows, has_decimal_commas = _rows(data)

    def numbers(cells: list[str]) -> list[float]:
        return [float(c.replace(",", ".") if has_decimal_commas else c or "nan") for c in cells]

    start = next((at for at, row in enumerate(rows[:_MAX_HEADING_ROWS]) if _is_data(row[1])), 1)
    header, body, table = rows[start - 1][1] if start else [], rows[start:], []
    for line, cells in body:
        if len(cells) != len(body[0][1]):
            raise RefusalError(
                f"has the wrong shape: line {line:,} has {len(cells)} values, but line "
                f"{body[0][0]} has {len(body[0][1])}."
            )
        try:
            table.append(numbers(cells))
        except ValueError as error:
            value = quoted(str(error).partition(": ")[2].strip("'"))
            raise RefusalError(
                f"has {value} in line {line:,}, which is not a number. "
                "Give each value of an observation a column, and keep no other columns."
            ) from error
    values = np.array(table, ndmin=2)
    return values[:, _observed_columns(values, header)] if values.size else values


def _rows(data: bytes) -> tuple[list[_Row], bool]:
    """Those that hold anything, with their line numbers; and whether a comma is a decimal mark."""
    if len(data) > MAX_CSV_BYTES:
        raise RefusalError(f"is over the limit of {MAX_CSV_BYTES // 2**20} MiB for CSV. Use .npy.")
    try:
        text = data.decode("utf-8-sig")
        last = text.rstrip()[-100_000:].splitlines()[-1:]
        delimiter = next((mark for mark in ";\t," if mark in "".join(last)), " ")
        lines = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = [(lines.line_num, [cell.strip() for cell in cells]) for cells in lines]
    except (UnicodeDecodeError, csv.Error) as error:
        raise RefusalError(
            "is not .npy, .npz or CSV in UTF-8. Save the observations with numpy.save."
        ) from error
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise RefusalError("is empty. Record the observations again.")
    if not any(cells[-1] for _, cells in rows):
        rows = [(line, cells[:-1]) for line, cells in rows]
    return rows, delimiter in ";\t" and "," in "".join(last)


def _is_data(cells: list[str]) -> bool:
    """Mostly numbers. pandas heads the columns that have no names with 0, 1, 2 and so on."""
    named = cells[cells[0] == "" :]
    if cells[0].startswith("#") or named == [str(at) for at in range(len(named))]:
        return False
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled)


def _observed_columns(values: NDArray[np.float64], header: list[str]) -> list[int]:
    columns = list(range(values.shape[1]))
    names = header if len(header) == len(columns) else []
    if (names and _INDEX_NAME.fullmatch(names[0])) or (np.diff(values[:, 0]) == 1).all():
        del columns[0]
    if any(map(_OTHER_NAME.match, names)):
        return [at for at in columns if OBSERVATION_NAME.match(names[at])] or columns
    return columns
