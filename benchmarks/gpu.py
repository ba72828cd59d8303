"""Generation, verification and training on a CUDA GPU, against this machine's CPU.

Run `python -m benchmarks.gpu`. `ratio` is the CPU's time over the GPU's.
"""

import json
import sys
import time
from collections.abc import Callable

import torch

from flare.core.attacks.weights import prune
from flare.core.device import pick_device
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.task import open_task
from flare.core.fingerprint.claim import claim_from_seed
from flare.core.fingerprint.suspects import Suspect
from flare.core.fingerprint.verification import verify
from flare.core.policies.network import Network
from flare.core.pool.agents import shipped_pool
from flare.core.rl.training import Run, train
from flare.formats.results import Method

_PONG = resolve_profile("Pong")
_TRAINING_STEPS = 10_240


def measure(device: torch.device) -> dict[str, float]:
    """Seconds for each kind of work, once it is warm."""
    pool = shipped_pool(_PONG, device)
    owner = next(agent.network for agent in pool.agents if agent.name == "pong-11")
    suspect = Network(prune(owner.graph, share=0.3), device)
    claim = claim_from_seed(owner, open_task(_PONG), pool, method=Method.KEYED, seed=0)
    train(Run(_PONG, 0, _TRAINING_STEPS // 5, None), device=device)
    work: dict[str, Callable[[], object]] = {
        "generate": lambda: claim_from_seed(
            owner, open_task(_PONG), pool, method=Method.KEYED, seed=0
        ),
        "verify": lambda: verify(claim, Suspect.of(suspect), nonce=0),
        "train": lambda: train(Run(_PONG, 0, _TRAINING_STEPS, None), device=device),
    }
    seconds = {}
    for name, run in work.items():
        started = time.perf_counter()
        run()  # Each ends by copying its result to the CPU, which waits for the GPU.
        seconds[name] = round(time.perf_counter() - started, 3)
    return seconds


def main() -> None:
    if (device := pick_device()).type != "cuda":
        sys.exit("There is no CUDA GPU, or this build of torch cannot use it.")
    on_gpu, on_cpu = measure(device), measure(torch.device("cpu"))
    for name, seconds in on_gpu.items():
        times = {"cpu_seconds": on_cpu[name], "gpu_seconds": seconds}
        machine = {"gpu": torch.cuda.get_device_name(device), "threads": torch.get_num_threads()}
        ratio = round(on_cpu[name] / seconds, 2)
        print(json.dumps({"name": name, "ratio": ratio, **times, **machine}))


if __name__ == "__main__":
    main()
