"""Adds what is public today to docs/surface.txt. It never takes a line out."""

import importlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from enum import EnumType
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

import flare.client
from app.api import create_api
from app.resources import open_resources
from app.settings import SELF_CONTAINED, Settings, load_settings
from core.policies.network import Network
from flare.cli.main import app

SURFACE_FILE = Path(__file__).parents[1] / "docs" / "surface.txt"

_PYTHON = (
    *(f"flare.client.{name}" for name in flare.client.__all__),
    *(f"core.errors.{name}" for name in ("FlareError", "PolicyFileError", "PolicyMismatchError")),
    "core.device.pick_device",
    "core.envs.profile.resolve_profile",
    "core.policies.beside.read_with_companions",
    "core.policies.loading.load_network",
)


def surface() -> set[str]:
    return {*commands(typer.main.get_command(app), "flare"), *_api(), *_python(), *_settings()}


def commands(command: Any, words: str) -> Iterator[str]:
    yield words
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        for spelling in [*parameter.opts, *parameter.secondary_opts] if is_option else []:
            yield f"{words} {spelling}"
        hint = get_type_hints(inspect.unwrap(command.callback))[parameter.name]
        if parameter.envvar:
            yield f"setting {parameter.envvar}"
        for choice in _choices(hint):
            yield f"{words} {parameter.opts[0] if is_option else parameter.name.upper()}={choice}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def _choices(hint: Any) -> Iterator[str]:
    if isinstance(hint, EnumType):
        yield from map(str, hint)
    for inner in get_args(hint):
        yield from _choices(inner)


def _api() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_resources(load_settings(Path(folder), **SELF_CONTAINED)) as opened,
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
    for path in _PYTHON:
        module, _, name = path.rpartition(".")
        found = getattr(importlib.import_module(module), name)
        yield from _signature(path, found) if inspect.isfunction(found) else [f"python {path}"]
    for name, method in inspect.getmembers(flare.client.Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            yield from _signature(f"Client.{name}", method)
    yield from _signature("Network.act", Network.act)
    yield from _signature("Network.scores", Network.scores)


def _signature(name: str, function: Callable[..., object]) -> Iterator[str]:
    yield f"python {name}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, start=1):
        where = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
        yield f"python {name}({where}{parameter.name})"


def _settings() -> Iterator[str]:
    names = (*Settings.model_fields, "home", "allowed_envs")
    return (f"setting FLARE_{name.upper()}" for name in names)


if __name__ == "__main__":
    lines = surface() | set(SURFACE_FILE.read_text().splitlines())
    SURFACE_FILE.write_text("".join(f"{line}\n" for line in sorted(lines)))
