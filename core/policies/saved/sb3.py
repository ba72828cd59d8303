"""Zips of Stable-Baselines3 and sb3-contrib. Their JSON says what their weights do not."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from flare.core.policies.saved.archives import Archive
from flare.core.policies.saved.contents import Array, Contents
from flare.core.policies.saved.torch_files import read_checkpoint
from flare.formats.refusal import CONTINUOUS, RefusalError, damaged, over_limit, quoted

_JSON = TypeAdapter(dict[str, Any])
_MAX_JSON_BYTES = 2**24
_NOT_ACTING = re.compile(r"(mlp_extractor\.)?value_net\.|vf_features_extractor\.|\w+_target\.")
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
    _check_spaces(data)
    contents = read_checkpoint(archive.read(folder + "policy.pth"))
    contents.arrays = _acting(contents.arrays)
    if re.fullmatch(r"\d{1,9}", actions := _text(data, "action_space", "n"), re.ASCII):
        contents.actions = int(actions)
    is_q_learner = any(name.startswith(("q_net.", "quantile_net.")) for name in contents.arrays)
    if not is_q_learner and data.get("_last_obs"):
        # Only VecNormalize sets the second of these. It leaves the two equal without norm_obs.
        contents.is_normalised = data.get("_last_original_obs") not in (None, data["_last_obs"])
    if _text(data, "policy_class", "__module__").startswith(("stable_baselines3.", "sb3_contrib.")):
        _state_choices(contents, data, is_q_learner=is_q_learner)
    return contents


def _text(data: dict[str, Any], member: str, key: str) -> str:
    """Beside each pickle, the JSON has its attributes as text. So the pickle is never needed."""
    part = data.get(member)
    value = part.get(key, "") if isinstance(part, dict) else ""
    return str(value)[:200] if isinstance(value, str | int) else ""


def _class_name(data: dict[str, Any], member: str, key: str) -> str:
    """From text such as `<class 'torch.nn.modules.activation.ReLU'>`."""
    return _text(data, member, key).rstrip("'>").rpartition(".")[2]


def _check_spaces(data: dict[str, Any]) -> None:
    actions = _class_name(data, "action_space", ":type:")
    if actions == "Box":
        raise RefusalError(CONTINUOUS)
    if actions not in ("Discrete", ""):
        raise RefusalError(
            f"has {quoted(actions)} actions. Only one discrete choice a step can be judged."
        )
    if _class_name(data, "observation_space", ":type:") == "Dict":
        raise RefusalError(
            "takes a dictionary of observations. Export ONNX that takes them as one flat vector."
        )


def _acting(arrays: dict[str, Array]) -> dict[str, Array]:
    """Since 1.7 the actor has a features extractor under its own name, shared or not."""
    has_own = any(name.startswith("pi_features_extractor.") for name in arrays)
    return {
        name: array
        for name, array in arrays.items()
        if not _NOT_ACTING.match(name) and not (has_own and name.startswith("features_extractor."))
    }


def _state_choices(contents: Contents, data: dict[str, Any], *, is_q_learner: bool) -> None:
    contents.is_one_chain = True
    stated, arrays = contents.stated, contents.arrays
    has_quantiles = any(name.startswith("quantile_net.") for name in arrays)
    stated["outputs"] = "quantiles_first" if has_quantiles else "scores"
    is_image = _text(data, "observation_space", "dtype") == "uint8"
    if is_image and _text(data, "policy_kwargs", "normalize_images") != "False":
        stated |= {"scale": "255", "frames": "upright"}
    is_ars = "action_net.0.weight" in arrays
    usual = "ReLU" if is_q_learner or is_ars else "Tanh"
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
