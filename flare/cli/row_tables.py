"""A result's rows, as a table to read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_Row = Mapping[str, Any]


def tabulate(rows: Sequence[_Row]) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. A column that is empty throughout is left out, and so is a curve."""
    names = [name for row in rows for name, value in row.items() if value is not None]
    order = dict.fromkeys(name for row in rows for name in row if name in names)
    columns = [name for name in order if name != "curve" and not name.endswith("_margin")]
    headings = [name.replace("_", " ").replace(" aa", " AA") for name in columns]
    return headings, [[_cell(row, name) for name in columns] for row in rows]


def markdown(rows: Sequence[_Row]) -> str:
    headings, cells = tabulate(rows)
    lines = [headings, ["---"] * len(headings), *([_literal(c) for c in line] for line in cells)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(row: _Row, name: str) -> str:
    value, margin = row.get(name), row.get(f"{name}_margin")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if name == "epsilon":
        return f"{value:g}"
    places = 1 if "return" in name or "games" in name else 2
    return f"{value:z.{places}f}" + ("" if margin is None else f" ± {margin:.{places}f}")


def _literal(text: str) -> str:
    """Agents are named after users' files."""
    return re.sub(r"([\\|<>\[\]`*&!])", r"\\\1", " ".join(text.split()))
