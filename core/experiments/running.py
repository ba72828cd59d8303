"""Runs an experiment by name, having first checked that it fits."""

from collections.abc import Callable, Iterator

from core.attacks.bounds import check_bounded
from core.envs.games import spaces_of
from core.errors import FlareError, PoolError
from core.experiments import accusers, generators, sweeps, thieves
from core.experiments.desk import Desk, Row
from core.experiments.lab import Lab
from core.experiments.noisy_test_time import noisy_test_time
from core.experiments.noisy_training_time import noisy_training_time
from core.experiments.scale import Experiment
from core.experiments.victims import Given, gather_victims
from core.pool.roster import WANTED_REFERENCES, Role, how_to_add
from core.rl.inherited import with_noisy_layers
from core.rl.settings import Algorithm

_ON_EACH_VICTIM: dict[Experiment, Callable[[Lab], Iterator[Row]]] = {
    Experiment.EFFECTIVENESS: thieves.effectiveness,
    Experiment.MODIFICATION: thieves.modification,
    Experiment.EVASION: thieves.evasion,
    Experiment.RADIAL: thieves.radial_training,
    Experiment.FALSE_CLAIMS: accusers.false_claims,
    Experiment.UAP: generators.uap,
    Experiment.SWEEPS: sweeps.sweeps,
    Experiment.COST: sweeps.cost,
}
_ABOUT_MASKS = (Experiment.FALSE_CLAIMS, Experiment.UAP, Experiment.SWEEPS, Experiment.COST)


def run_experiment(experiment: Experiment, desk: Desk, given: Given) -> Iterator[Row]:
    if experiment.is_about_noise:
        yield from _about_noise(experiment, desk, given)
        return
    if experiment in _ABOUT_MASKS and not spaces_of(desk.profile).has_frames:
        raise FlareError(f"{experiment} is about masks on images, and {desk.profile} has vectors.")
    labs = [Lab(desk, victim) for victim in gather_victims(desk, given)]
    if experiment is Experiment.RADIAL:
        labs = [lab for lab in labs if lab.victim.algorithm is Algorithm.DQN] or labs
        for lab in labs:
            check_bounded(lab.victim.network.graph)
    if experiment in _ABOUT_MASKS and not all(lab.has_flare for lab in labs):
        remedy = how_to_add(desk.profile, WANTED_REFERENCES, Role.REFERENCE)
        raise PoolError(f"{experiment} needs reference agents for {desk.profile}. {remedy}")
    for lab in labs:
        yield from _ON_EACH_VICTIM[experiment](lab)


def _about_noise(experiment: Experiment, desk: Desk, given: Given) -> Iterator[Row]:
    if len(given.victims) > 1 or given.strangers or given.references or given.controls:
        raise FlareError(
            f"{experiment} trains its own agents. It takes one --agent, to start from."
        )
    start = next((network.graph for network in given.victims.values()), None)
    if start:
        if start.sigmas:
            raise FlareError(f"{experiment} starts from a plain agent, and this one is noisy.")
        with_noisy_layers(start)
    run = noisy_test_time if experiment is Experiment.NOISY_TEST_TIME else noisy_training_time
    return run(desk, start)
