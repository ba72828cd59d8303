"""Where torch work runs."""

from collections.abc import Callable
from typing import TypeVar

import torch

from flare.core.seeds import draw_seed, stream

_Result = TypeVar("_Result")


def pick_device() -> torch.device:
    """CUDA where there is one. There, ask for repeatable, full-precision kernels."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def in_parts(count: int, run: Callable[[slice], _Result]) -> list[_Result]:
    """`run` on all `count` rows, or on as large parts of them as the device has memory for."""
    results, start, size = [], 0, count
    while start < count:
        try:
            results.append(run(slice(start, start + size)))
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
        else:
            start += size
    return results


def torch_stream(seed: int, purpose: str) -> torch.Generator:
    """On the CPU, so that a seed gives the same draws on any device."""
    return torch.Generator().manual_seed(draw_seed(stream(seed, purpose)))
