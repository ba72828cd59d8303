"""Zips of Stable-Baselines3 and sb3-contrib. Their JSON says what their weights do not."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from flare.actions import ActionSpace, Continuous, Discrete
from flare.core.policies.saved.archives import Archive
from flare.core.policies.saved.contents import Array, Contents
from flare.core.policies.saved.torch_files import read_checkpoint
from flare.formats.profile import ActionKind
from flare.formats.refusal import EXPORT_ONNX, RefusalError, damaged, over_limit, quoted

_JSON = TypeAdapter(dict[str, Any])
_MAX_JSON_BYTES = 2**24
_NOT_ACTING = re.compile(r"(mlp_extractor\.)?value_net\.|vf_features_extractor\.|\w+_target\.")
_NOT_MEAN = re.compile(r"critic\.|(actor\.)?(log_std|sde_features_extractor)\b")
_OFF_POLICY = ("q_net.", "quantile_net.", "actor.mu.")
_ARS_LAYER = "action_net.0.weight"
_MAX_RANGE_TEXT = 50_000
_NATURE_KERNELS = [(8, 8), (4, 4), (3, 3)]


def read_sb3(archive: Archive, folder: str) -> Contents:
    """Raises RefusalError."""
    text = archive.read(folder + "data", _MAX_JSON_BYTES + 1)
    if len(text) > _MAX_JSON_BYTES:
        raise over_limit("bytes of settings", _MAX_JSON_BYTES)
    try:
        data = _JSON.validate_json(text)
    except ValidationError as error:
        raise damaged("its member `data` is not JSON") from error
    actions = _action_space(data)
    contents = read_checkpoint(archive.read(folder + "policy.pth"))
    contents.actions = actions
    contents.observation_shape = _observation_shape(data)
    contents.arrays = _acting(contents.arrays)
    is_off_policy = any(name.startswith(_OFF_POLICY) for name in contents.arrays)
    if not is_off_policy and data.get("_last_obs"):
        # Only VecNormalize sets the second of these. It leaves the two equal without norm_obs.
        contents.is_normalised = data.get("_last_original_obs") not in (None, data["_last_obs"])
    is_continuous = actions is not None and actions.kind is ActionKind.CONTINUOUS
    if is_continuous:
        contents.arrays = {n: a for n, a in contents.arrays.items() if not _NOT_MEAN.match(n)}
    module = _text(data, "policy_class", "__module__")
    if module.startswith("sb3_contrib.crossq"):
        raise RefusalError(f"has CrossQ's batch renormalisation, which is not read. {EXPORT_ONNX}")
    if module.startswith(("stable_baselines3.", "sb3_contrib.")):
        _state_choices(contents, data, is_off_policy=is_off_policy)
        if is_continuous:
            _state_squashing(contents, data, is_off_policy=is_off_policy)
    return contents


def _text(data: dict[str, Any], member: str, key: str) -> str:
    """Beside each pickle, the JSON has its attributes as text. So the pickle is never needed."""
    part = data.get(member)
    value = part.get(key, "") if isinstance(part, dict) else ""
    return str(value)[:200] if isinstance(value, str | int | float) else ""


def _class_name(data: dict[str, Any], member: str, key: str) -> str:
    """From text such as `<class 'torch.nn.modules.activation.ReLU'>`."""
    return _text(data, member, key).rstrip("'>").rpartition(".")[2]


def _action_space(data: dict[str, Any]) -> ActionSpace | None:
    kind = _class_name(data, "action_space", ":type:")
    if kind not in ("Discrete", "Box", ""):
        raise RefusalError(
            f"has {quoted(kind)} actions. "
            "Only one discrete choice, or one list of real numbers, a step can be judged."
        )
    if _class_name(data, "observation_space", ":type:") == "Dict":
        raise RefusalError(
            "takes a dictionary of observations. Export ONNX that takes them as one flat vector."
        )
    if kind != "Box":
        size = _text(data, "action_space", "n")
        return Discrete(int(size)) if re.fullmatch(r"[1-9]\d{0,8}", size, re.ASCII) else None
    # As NumPy prints an array.
    ends = (str(data["action_space"].get(end))[:_MAX_RANGE_TEXT] for end in ("low", "high"))
    try:
        return Continuous.between(*([*map(float, re.findall(r"[^][\s,]+", end))] for end in ends))
    except ValueError as error:
        raise damaged("its range of actions cannot be read") from error


def _observation_shape(data: dict[str, Any]) -> tuple[int, ...] | None:
    space = data.get("observation_space")
    shape = space.get("_shape", space.get("shape")) if isinstance(space, dict) else None
    is_plain = isinstance(shape, list) and all(type(size) is int and size > 0 for size in shape)
    return tuple(shape) if is_plain and shape else None


def _acting(arrays: dict[str, Array]) -> dict[str, Array]:
    """Since 1.7 the actor has a features extractor under its own name, shared or not."""
    has_own = any(name.startswith("pi_features_extractor.") for name in arrays)
    return {
        name: array
        for name, array in arrays.items()
        if not _NOT_ACTING.match(name) and not (has_own and name.startswith("features_extractor."))
    }


def _state_choices(contents: Contents, data: dict[str, Any], *, is_off_policy: bool) -> None:
    contents.is_one_chain = True
    stated, arrays = contents.stated, contents.arrays
    has_quantiles = any(name.startswith("quantile_net.") for name in arrays)
    stated["outputs"] = "quantiles_first" if has_quantiles else "scores"
    is_image = _text(data, "observation_space", "dtype") == "uint8"
    if is_image and _text(data, "policy_kwargs", "normalize_images") != "False":
        stated |= {"scale": "255", "frames": "upright"}
    usual = "ReLU" if is_off_policy or _ARS_LAYER in arrays else "Tanh"
    activation = _class_name(data, "policy_kwargs", "activation_fn") or usual
    weights = [name for name, array in arrays.items() if array.ndim > 1]
    extracting = [name for name in weights if "features_extractor." in name]
    kernels = [arrays[name].shape[2:] for name in extracting]
    extractor = _class_name(data, "policy_kwargs", "features_extractor_class")
    if extractor in ("", "NatureCNN") and kernels == [*_NATURE_KERNELS, ()]:
        stated |= {"strides": "4,2,1", "padding": "0,0,0", "pooling": "1,1,1"}
        contents.activations |= {name.removesuffix(".weight"): "ReLU" for name in extracting}
    for name in set(weights) - set(extracting):
        contents.activations[name.removesuffix(".weight")] = activation


def _state_squashing(contents: Contents, data: dict[str, Any], *, is_off_policy: bool) -> None:
    """SAC, TQC, TD3 and DDPG always end in a tanh. The others do if they were told to."""
    is_linear = "Linear" in _text(data, "policy_class", "__init__")
    by_default = _ARS_LAYER in contents.arrays and not is_linear
    told = _text(data, "policy_kwargs", "squash_output")
    is_squashed = is_off_policy or (told == "True" if told else by_default)
    contents.stated["outputs"] = "pre_tanh" if is_squashed else "actions"
    # Under gSDE, SAC and TQC put their last layer in a Sequential with a Hardtanh.
    is_td3 = ".td3." in _text(data, "policy_class", "__module__")
    if "actor.mu.0.weight" in contents.arrays and not is_td3:
        contents.stated["clip_mean"] = _text(data, "policy_kwargs", "clip_mean") or "2.0"
