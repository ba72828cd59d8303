"""Time and memory to read a policy file, at the usual size and at ten times that.

Run `python -m benchmarks.reading`. The usual size is the Nature network's. Play is left out: the
reading is given, as it is for a stored policy. It needs Linux and glibc.
"""

import ctypes
import io
import json
import time
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from flare.core.envs.catalog import resolve_profile
from flare.core.policies.loading import load_network
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.policies.onnx_writer import write_onnx
from flare.formats.side_files import pack

_CHOICES = {"layers": "0,2,4,7,9", "activation": "relu", "strides": "4,2,1", "scale": "255"}
_USUAL_UNITS, _TENFOLD_UNITS = 512, 5344
_REPEATS = 5
_M_MMAP_THRESHOLD = -3


def _files(units: int) -> Iterator[tuple[str, bytes]]:
    convs = nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)
    trunk = (part for conv in convs for part in (conv, nn.ReLU()))
    net = nn.Sequential(
        *trunk, nn.Flatten(), nn.Linear(3136, units), nn.ReLU(), nn.Linear(units, 6)
    )
    archive, stream = io.BytesIO(), io.BytesIO()
    torch.save(net.state_dict(), archive)
    torch.save(net, stream, _use_new_zipfile_serialization=False)
    yield "torch zip", archive.getvalue()
    yield "torch stream", stream.getvalue()
    yield "stable-baselines3", pack({"data": b"{}", "policy.pth": archive.getvalue()})
    yield "state dict", safetensors.torch.save(net.state_dict())
    graph = _network(archive.getvalue(), "torch zip").graph
    yield "safetensors", write_native(graph)
    yield "onnx", write_onnx(graph)


def _network(data: bytes, kind: str) -> Network:
    choices = {} if kind in ("safetensors", "onnx") else _CHOICES
    profile, device = resolve_profile("Pong"), torch.device("cpu")
    return load_network(data, profile, name=kind, device=device, choices=choices)


def _kibibytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def _measure(data: bytes, kind: str) -> tuple[float, float]:
    """The least of a few timings in seconds, and the rise of resident memory in megabytes."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, timings = _kibibytes("VmRSS"), []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        _network(data, kind)
        timings.append(time.perf_counter() - start)
    return min(timings), (_kibibytes("VmHWM") - before) * 1024 / 1e6


def main() -> None:
    torch.set_num_threads(1)
    # Large blocks go straight back to the system, or one file would reuse the last one's.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**16)
    for (kind, usual), (_, tenfold) in zip(
        _files(_USUAL_UNITS), _files(_TENFOLD_UNITS), strict=True
    ):
        _network(usual, kind)
        sizes = [len(data) / 1e6 for data in (usual, tenfold)]
        seconds, memory = zip(*(_measure(data, kind) for data in (usual, tenfold)), strict=True)
        figures = {"file_mb": sizes, "seconds": seconds, "memory_mb": memory}
        row = {name: [round(value, 3) for value in pair] for name, pair in figures.items()}
        ratios = {f"{name}_ratio": round(b / a, 1) for name, (a, b) in figures.items()}
        print(json.dumps({"format": kind, **row, **ratios}))


if __name__ == "__main__":
    main()
