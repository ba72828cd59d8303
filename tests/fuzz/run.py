"""Fuzz one parser: `python -m tests.fuzz.run TARGET FOLDER [libFuzzer's options]`.

It runs for ten minutes. An input that crashes, takes 10 seconds or 2 GB is left in FOLDER.
"""

import sys
from pathlib import Path

import atheris
import onnx  # noqa: F401 - loaded first, so that only our own code is instrumented
import torch  # noqa: F401

with atheris.instrument_imports(include=["flare.core.policies"]):
    from tests.fuzz.targets import TARGETS

if __name__ == "__main__":
    name, folder, *options = sys.argv[1:]
    target, seeds = TARGETS[name]
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    limits = ["-max_total_time=600", "-timeout=10", "-rss_limit_mb=2048", "-print_final_stats=1"]
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *limits, *options]
    atheris.Setup(arguments, target)
    atheris.Fuzz()
