"""An installation's API and workers as real processes, started as an operator would."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flare.worker.children import module_command, module_environment
from scripts.servers import LOOPBACK, answers, free_port


class Process:
    """One `flare` command that serves `/healthz`."""

    def __init__(self, words: list[str], environment: Mapping[str, str], log: Path) -> None:
        port = free_port()
        self.url, self.log, self._environment = f"http://{LOOPBACK}:{port}", log, environment
        self._command = [*module_command("flare.cli"), *words, "--port", str(port)]
        self.launch()

    def launch(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.DEVNULL, stderr=log, env=self._environment
            )

    def wait_until_up(self) -> None:
        while not answers(f"{self.url}/healthz"):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
                raise RuntimeError(f"The process ended:\n{self.log.read_text()[-2000:]}")

    def stop(self, how: int = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait()

    def events(self, name: str, **fields: object) -> list[dict[str, Any]]:
        lines = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [line for line in lines if {"event": name, **fields}.items() <= line.items()]


class Cluster:
    def __init__(self, data: Path, settings: Mapping[str, object]) -> None:
        """`settings` are named as in `Settings`. None of the caller's own is inherited."""
        self._data = data
        self.processes: list[Process] = []
        ours = {k: v for k, v in module_environment().items() if not k.startswith("FLARE_")}
        given = {f"FLARE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
        self.environment = {"FLARE_JOB_THREADS": "1", **ours, **given, "FLARE_DATA": str(data)}

    def start(self, *words: str) -> Process:
        log = self._data.with_name(f"{self._data.name}-{len(self.processes)}.log")
        self.processes.append(Process(list(words), self.environment, log))
        return self.processes[-1]

    def wait_until_up(self) -> None:
        for process in self.processes:
            if process.process.returncode is None:
                process.wait_until_up()

    def run(self, *words: str | os.PathLike[str]) -> subprocess.CompletedProcess[str]:
        command = [*module_command("flare.cli"), *words]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)


@contextmanager
def running_cluster(data: Path, settings: Mapping[str, object]) -> Iterator[Cluster]:
    cluster = Cluster(data, settings)
    try:
        yield cluster
    finally:
        for running in cluster.processes:
            running.process.terminate()
        for running in cluster.processes:
            try:
                running.process.wait(30)
            except subprocess.TimeoutExpired:
                running.stop(signal.SIGKILL)
