"""What whole pickled modules say. Their `forward` is code, so only a Sequential is certain."""

from collections.abc import Iterator
from typing import Any

from flare.core.policies.inference.layers import Layer
from flare.core.policies.saved.contents import Contents, Module
from flare.formats.refusal import EXPORT_ONNX, RefusalError, quoted

WEIGHTED = ("Linear", "Conv2d")
_UNREAD = (
    *("GroupNorm", "RMSNorm", "InstanceNorm2d", "ConvTranspose2d", "AdaptiveMaxPool2d"),
    *("Hardtanh", "Hardsigmoid", "LogSigmoid", "RReLU", "GLU", "Threshold"),
    *("Hardshrink", "Softshrink", "Tanhshrink"),
)


def followers(layer: Layer, contents: Contents) -> Iterator[Module]:
    """What Sequentials run after a layer, up to and including the next plain layer."""
    path = layer.path
    while path and (parent := contents.modules.get(".".join(path[:-1]))):
        if parent.kind != "Sequential":
            return
        prefix = "".join(f"{part}." for part in path[:-1])
        names = parent.children
        for name in names[names.index(path[-1]) + 1 :] if path[-1] in names else ():
            module = contents.modules.get(prefix + name)
            if module is None:
                module = Module(str(contents.settings.get(prefix + name)), {}, [])
            if module.kind in _UNREAD or _is_bare_norm(module, prefix + name, contents):
                raise RefusalError(f"has a {quoted(module.kind)}, which is not read. {EXPORT_ONNX}")
            is_opaque = module.children or _has_weights(prefix + name, contents)
            if module.kind in WEIGHTED or not is_opaque:
                yield module
            if module.kind in WEIGHTED or is_opaque:
                return
        path = path[:-1]


def check_window(module: Module) -> None:
    """Refuse a convolution or a pool that states what no reading can describe."""
    stated = module.attributes
    sizes = (stated.get(name) for name in ("stride", "padding"))
    faults = {
        "a dilation": square(stated.get("dilation", 1)) != 1,
        "padding that is not zeros": stated.get("padding_mode", "zeros") != "zeros",
        "ceil_mode": stated.get("ceil_mode") is True,
        "unequal axes": any(isinstance(s, list | tuple) and square(s) is None for s in sizes),
    }
    for fault in filter(faults.get, faults):
        raise RefusalError(
            f"has a {quoted(module.kind)} with {fault}, which is not read. {EXPORT_ONNX}"
        )


def square(value: Any) -> int | None:
    """A size that torch gives as one number, or as one for each axis, if they are equal."""
    match value:
        case [int(height), int(width)] if height == width:
            value = height
    return value if type(value) is int and 0 <= value < 1000 else None


def _has_weights(name: str, contents: Contents) -> bool:
    parts = (contents.arrays.get(f"{name}.{part}") for part in ("weight", "weight_mu"))
    return any(part is not None and part.ndim == 2 for part in parts)


def _is_bare_norm(module: Module, name: str, contents: Contents) -> bool:
    """It has no arrays, and so leaves no trace among the layers."""
    has_arrays = any(f"{name}.{part}" in contents.arrays for part in ("weight", "running_var"))
    return module.kind in ("LayerNorm", "BatchNorm1d", "BatchNorm2d") and not has_arrays
