"""Fifty clients at once for a minute, on each database, while their verifications run."""

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.service.sites import Record, both, running_site
from scripts.parties import Claimant, connect, enrol
from scripts.servers import Servers

_CLIENTS = 50
_SECONDS = 60
_WRITE_SHARE = 0.1


def measure(servers: Servers, folder: Path) -> Iterator[Record]:
    for database, chosen in both(servers).items():
        with running_site(folder / database, chosen, "--concurrency 1") as site:
            owner = enrol(site.resources, site.api.url)
            first = owner.insist("POST", "/verifications", json=owner.claim)
            reads = [
                f"/jobs/{first['job']['id']}",
                f"/verifications/{first['id']}",
                "/jobs?limit=10",
                "/policies",
                "/log/checkpoint",
            ]
            started = time.monotonic()
            client = partial(_client, site.api.url, owner, reads, started + _SECONDS)
            with ThreadPoolExecutor(_CLIENTS) as threads:
                replies = [reply for each in threads.map(client, range(_CLIENTS)) for reply in each]
            seconds = time.monotonic() - started
        percentiles = statistics.quantiles((1000 * taken for _, taken in replies), n=100)
        yield {
            "name": "crowd",
            "database": database,
            "statuses": Counter(status for status, _ in replies),
            "per_second": round(len(replies) / seconds, 1),
            "p50_ms": round(percentiles[49]),
            "p99_ms": round(percentiles[98]),
        }


def _client(
    url: str, owner: Claimant, reads: list[str], ends_at: float, seed: int
) -> list[tuple[int, float]]:
    """Never pauses. A broken connection ends the benchmark."""
    rng, replies = random.Random(seed), []
    with connect(url, owner.key) as http:
        while (started := time.monotonic()) < ends_at:
            if rng.random() < _WRITE_SHARE:
                response = http.post("/verifications", json=owner.claim)
            else:
                response = http.get(rng.choice(reads))
            replies.append((response.status_code, time.monotonic() - started))
    return replies
