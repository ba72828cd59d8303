"""Time and peak memory of whole commands, installed outside the checkout.

python -m benchmarks.footprint wheel|git
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

_CHECKOUT = Path(__file__).resolve().parent.parent
_POOL = _CHECKOUT / "core" / "pool" / "shipped" / "Pong"


def install(source: str, folder: Path) -> Path:
    """A new environment, from a wheel or a git URL of the checkout. Gives its `flare`."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [str(folder / "venv" / "bin" / "pip"), "--quiet"]
    package = f"git+{_CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, _CHECKOUT], check=True)
        package = str(next(folder.glob("*.whl")))
    constraints = _CHECKOUT / "constraints.txt"
    subprocess.run([*pip, "install", "-c", constraints, package], check=True)
    return folder / "venv" / "bin" / "flare"


def measure(command: list[str | Path], folder: Path) -> dict[str, float]:
    """Memory is the resident size of the command and all of its children, added up."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"flare {command[1]} ended with code {process.returncode}.")
    return {"seconds": round(time.perf_counter() - start, 1), "peak_mb": peak // 2**20}


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flare, agent = install(source, folder), _POOL / "pong-11.safetensors"
        figures = {"demo": measure([flare, "demo"], folder)}
        for count in (1, 30):
            compare = [flare, "compare", agent, *[agent] * count, "--env", "Pong", "--json"]
            figures[f"compare_{count}"] = measure(compare, folder)  # type: ignore[arg-type]
    growth = figures["compare_30"]["peak_mb"] / figures["compare_1"]["peak_mb"]
    print(json.dumps({"source": source, **figures, "memory_ratio_30_to_1": round(growth, 2)}))


if __name__ == "__main__":
    if sys.argv[1:] not in (["wheel"], ["git"]):
        raise SystemExit(__doc__)
    main(sys.argv[1])
