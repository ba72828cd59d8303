"""Turns what a caller holds into the bytes to upload.

A live model means that the caller has loaded torch already, so it is looked up, not imported.
"""

import copy
import pickle
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

from flare.client.types import Json
from flare.errors import FlareError
from flare.formats.side_files import pack, read_with_companions
from flare.overrides import as_words

Settings = Mapping[str, object] | None


def upload(
    file: object, env: str, profile: Settings, read: Settings, name: str | None
) -> tuple[bytes, Json]:
    """The request's body and its query."""
    if name is None and isinstance(file, str | PathLike):
        name = Path(file).name.encode(errors="replace").decode()[:200]
    return policy_bytes(file, env, profile), {
        **task_query(env, profile),
        "name": name,
        "read": as_words(read),
    }


def task_query(env: str, profile: Settings) -> Json:
    return {"env": env, "profile": as_words(profile)}


def policy_bytes(policy: object, env: str, profile: Settings) -> bytes:
    """From a path, a file's bytes, a Stable-Baselines3 model or a torch module."""
    if isinstance(policy, bytes):
        return policy
    if isinstance(policy, str | PathLike):
        path = Path(policy)
        if path.exists() and not path.is_file():
            raise FlareError(f"{path} is not a regular file.")
        return read_with_companions(path)
    if hasattr(policy, "get_vec_normalize_env"):
        return _of_sb3(policy)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(policy, torch.nn.Module):
        return _of_module(torch, copy.deepcopy(policy).cpu().float().eval(), env, profile)
    raise FlareError(
        f"A {type(policy).__name__} is not a policy. Give a path, a file's bytes, a "
        "Stable-Baselines3 model or a torch.nn.Module."
    )


def _of_sb3(model: Any) -> bytes:
    file = BytesIO()
    model.save(file)
    if (statistics := model.get_vec_normalize_env()) is None:
        return file.getvalue()
    return pack({"policy": file.getvalue(), "vecnormalize.pkl": pickle.dumps(statistics)})


def _of_module(torch: Any, module: Any, env: str, profile: Settings) -> bytes:
    """Tracing records what `forward` really does. Without one that traces, the weights must do."""
    try:
        from flare.core.envs.catalog import resolve_profile
        from flare.core.envs.games import spaces_of
    except ModuleNotFoundError as error:
        raise FlareError(
            "Tracing a torch module takes the environment's observations, which only the full "
            "installation knows. Export the module with torch.onnx.export, and give that file."
        ) from error

    example = torch.zeros(1, *spaces_of(resolve_profile(env, profile)).shape)
    # The module's code is the caller's, and may raise anything.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        file = BytesIO()
        torch.onnx.export(module, (example,), file, dynamo=False)
        return file.getvalue()
    with suppress(AttributeError, TypeError, pickle.PicklingError):
        return _saved(torch, module)
    return _saved(torch, module.state_dict())


def _saved(torch: Any, value: object) -> bytes:
    file = BytesIO()
    torch.save(value, file)
    return file.getvalue()
