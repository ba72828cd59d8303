"""Results that more than one command writes or shows."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from core.errors import FlareError
from core.experiments.tables import tabulate
from flare.cli.terminal import json_line, say, show_table


def check_agent_path(out: Path) -> None:
    """Hours of work must not end at a file that cannot be written."""
    if out.is_dir():
        raise FlareError(f"Cannot write {out}: it is a folder. Name a .safetensors file.")
    if out.suffix != ".safetensors":
        raise FlareError(f"Agents are written as safetensors, so {out} must end in .safetensors.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        cause = "it is a file" if out.parent.is_file() else error.strerror
        raise FlareError(f"Cannot write {out} in {out.parent}: {cause}.") from error


def show_robustness(rows: Sequence[dict[str, Any]], conclusion: str, *, as_json: bool) -> None:
    if as_json:
        for row in rows:
            json_line(row)
    else:
        show_table(*tabulate(rows))
        say(conclusion)
