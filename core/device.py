"""Where torch work runs."""

import torch

from core.seeds import draw_seed, stream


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


def torch_stream(seed: int, purpose: str) -> torch.Generator:
    """On the CPU, so that a seed gives the same draws on any device."""
    return torch.Generator().manual_seed(draw_seed(stream(seed, purpose)))
