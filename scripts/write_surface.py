"""Adds what is public today to docs/surface.txt. It never takes a line out."""

import importlib
import inspect
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from app.api import create_api
from app.resources import open_resources
from app.settings import Settings, load_settings
from flare.cli.main import app

SURFACE_FILE = Path(__file__).parents[1] / "docs" / "surface.txt"


def surface() -> set[str]:
    return {*commands(typer.main.get_command(app), "flare"), *_api(), *_python(), *_settings()}


def commands(command: Any, words: str) -> Iterator[str]:
    yield words
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        for spelling in [*parameter.opts, *parameter.secondary_opts] if is_option else []:
            yield f"{words} {spelling}"
        for choice in getattr(parameter.type, "choices", ()):
            yield f"{words} {parameter.opts[0] if is_option else parameter.name.upper()}={choice}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def _api() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_resources(load_settings(Path(folder))) as opened,
    ):
        description = create_api(opened).openapi()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"http {path} {method.upper()}"
            for parameter in operation.get("parameters", []):
                if parameter["in"] == "query":
                    yield f"http {path} {method.upper()} ?{parameter['name']}"
    for name, schema in description["components"]["schemas"].items():
        for member in [*schema.get("properties", {}), *schema.get("enum", [])]:
            yield f"json {name}.{member}"


def _python() -> Iterator[str]:
    module = importlib.import_module("flare.client")
    for name in module.__all__:
        yield f"python flare.client.{name}"
    for name, method in inspect.getmembers(module.Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            yield f"python Client.{name}"
            parameters = list(inspect.signature(method).parameters.values())[1:]
            for place, parameter in enumerate(parameters, start=1):
                where = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
                yield f"python Client.{name}({where}{parameter.name})"


def _settings() -> Iterator[str]:
    return (f"setting FLARE_{name.upper()}" for name in Settings.model_fields)


if __name__ == "__main__":
    lines = surface() | set(SURFACE_FILE.read_text().splitlines())
    SURFACE_FILE.write_text("".join(f"{line}\n" for line in sorted(lines)))
