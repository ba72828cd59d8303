"""Runs an experiment by name, having first checked that it fits."""

from collections.abc import Callable, Iterator

from flare.core.attacks.bounds import check_bounded
from flare.core.envs.games import spaces_of
from flare.core.experiments import accusers, generators, sweeps, thieves
from flare.core.experiments.noisy_test_time import noisy_test_time
from flare.core.experiments.noisy_training_time import noisy_training_time
from flare.core.experiments.study import Row, Study
from flare.core.experiments.trials import Trials
from flare.core.experiments.victims import Given, gather_victims
from flare.core.rl.inherited import with_noisy_layers
from flare.core.rl.settings import Algorithm
from flare.errors import FlareError, PoolError
from flare.formats.pool import WANTED_REFERENCES, Role, how_to_add
from flare.formats.studies import Experiment

_ON_EACH_VICTIM: dict[Experiment, Callable[[Trials], Iterator[Row]]] = {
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


def run_experiment(experiment: Experiment, study: Study, given: Given) -> Iterator[Row]:
    if experiment.is_about_noise:
        yield from _about_noise(experiment, study, given)
        return
    if experiment in _ABOUT_MASKS and not spaces_of(study.profile).has_frames:
        raise FlareError(f"{experiment} is about masks on images, and {study.profile} has vectors.")
    chosen = [Trials(study, victim) for victim in gather_victims(study, given)]
    if experiment is Experiment.RADIAL:
        chosen = [trials for trials in chosen if trials.victim.algorithm is Algorithm.DQN] or chosen
        for trials in chosen:
            check_bounded(trials.victim.network.graph)
    if experiment in _ABOUT_MASKS and not all(trials.has_flare for trials in chosen):
        remedy = how_to_add(study.profile, WANTED_REFERENCES, Role.REFERENCE)
        raise PoolError(f"{experiment} needs reference agents for {study.profile}. {remedy}")
    for trials in chosen:
        yield from _ON_EACH_VICTIM[experiment](trials)


def _about_noise(experiment: Experiment, study: Study, given: Given) -> Iterator[Row]:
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
    return run(study, start)
