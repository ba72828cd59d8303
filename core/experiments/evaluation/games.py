"""Runs a manifest's games, one after another or in several processes."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from flare.core.envs.catalog import find_env
from flare.core.experiments.evaluation.counts import PairResult
from flare.core.experiments.evaluation.manifest import GameEntry
from flare.core.experiments.evaluation.population import Population
from flare.core.experiments.evaluation.runner import Runner, Selection
from flare.core.experiments.store import Store
from flare.errors import FlareError
from flare.progress import Progress, portion


def games_called(names: Sequence[str], games: Sequence[GameEntry]) -> list[GameEntry]:
    wanted = {n if any(game.name == n for game in games) else find_env(n).name for n in names}
    called = [{game.name, game.env and find_env(game.env).name} for game in games]
    if absent := wanted.difference(*called):
        raise FlareError(f"The manifest has no game called {min(absent)}.")
    return [game for game, own in zip(games, called, strict=True) if own & wanted]


def run_games(
    games: Sequence[GameEntry],
    folders: Sequence[Path],
    store: Store,
    seed: int,
    selection: Selection,
    *,
    jobs: int,
    progress: Progress,
) -> list[PairResult]:
    """Every file is read first, so that bad input stops a run before it starts."""
    populations = [Population(game, folders, store, seed) for game in games]
    for population in populations:
        progress(0, f"reading the agents of {population.name}")
        population.read_all()
    if jobs == 1:
        results: list[PairResult] = []
        for done, population in enumerate(populations):
            share = portion(progress, done / len(games), (done + 1) / len(games))
            results += Runner(population, selection).run(share)
        return results
    # Each process would otherwise start a thread for every core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        runs = {
            pool.submit(_run, population.game, folders, store, seed, selection): population.name
            for population in populations
        }
        for done, run in enumerate(as_completed(runs), start=1):
            progress(done / len(runs), f"{runs[run]}: {len(run.result()):,} verifications")
    finally:
        pool.shutdown(cancel_futures=True)
    return [result for run in runs for result in run.result()]


def _run(
    game: GameEntry, folders: Sequence[Path], store: Store, seed: int, selection: Selection
) -> list[PairResult]:
    return list(Runner(Population(game, folders, store, seed), selection).run())
