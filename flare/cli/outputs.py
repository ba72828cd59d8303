"""Results that more than one command writes or shows."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from flare.cli.row_tables import tabulate
from flare.cli.terminal import json_line, say, show_table, warn
from flare.errors import FlareError
from flare.files import write_atomically


def check_agent_name(out: Path) -> None:
    if out.suffix != ".safetensors":
        raise FlareError(f"Agents are written as safetensors, so {out} must end in .safetensors.")


def check_output(out: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Call it before the work, which must not end at a file that cannot or may not be written."""
    if out.is_dir():
        raise FlareError(f"Cannot write {out}: it is a folder. Name a file.")
    if out.exists():
        if any(file.exists() and file.samefile(out) for file in inputs):
            raise FlareError(f"{out} is also an input, which would be lost. Choose another name.")
        if not overwrite:
            raise FlareError(f"{out} exists. Choose another name, or add --overwrite.")
    folder = next(filter(Path.exists, out.parents))
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise FlareError(f"Cannot write {out} in {folder}: {cause}.") from error


def write_output(out: Path, data: bytes, *, overwrite: bool) -> None:
    """A file that took the name while the work ran is kept, and so is the work."""
    if not overwrite:
        set_aside([out])
    write_atomically(out, data)


def write_results(results: Mapping[Path, bytes]) -> None:
    """Files that belong together. Earlier ones are kept, unless they are the same."""
    if any(path.exists() and path.read_bytes() != data for path, data in results.items()):
        set_aside([*results])
    for path, data in results.items():
        write_atomically(path, data)


def set_aside(paths: Sequence[Path]) -> None:
    """Rename those that exist with the first number that is free for all: `a.md` to `a.1.md`."""

    def numbered(path: Path, number: int) -> Path:
        return path.with_stem(f"{path.stem}.{number}")

    free = next(n for n in count(1) if not any(numbered(path, n).exists() for path in paths))
    for path in filter(Path.exists, paths):
        warn(f"The earlier {path} is kept as {path.rename(numbered(path, free))}.")


def show_robustness(rows: Sequence[dict[str, Any]], conclusion: str, *, as_json: bool) -> None:
    if as_json:
        for row in rows:
            json_line(row)
    else:
        show_table(*tabulate(rows))
        say(conclusion)
