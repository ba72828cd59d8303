"""The policies that an experiment attacks, each with its pool and its strangers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flare.core.experiments.study import Study
from flare.core.fingerprint.suspects import Suspect
from flare.core.policies.network import Network
from flare.core.pool.agents import Agent, Pool, chosen_pool
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm, Preset
from flare.core.rl.training import train
from flare.errors import PoolError
from flare.formats.pool import Role
from flare.formats.studies import Size

_PAPERS_ALGORITHMS = (Algorithm.A2C, Algorithm.DQN, Algorithm.PPO)
_RATE_FACTORS = (1.0, 0.8, 0.9, 1.0, 1.1, 1.25)
"""For a victim and its five references. The paper does not give its own."""
_CONTROLS_FROM_EACH = 2


@dataclass(frozen=True)
class Victim:
    name: str
    network: Network
    algorithm: Algorithm
    """The one that a thief goes on with."""
    pool: Pool
    strangers: Mapping[str, Network]
    files: Sequence[Suspect] = ()
    """Those agents that came as files, with how each was read."""


@dataclass(frozen=True)
class Given:
    """The agents that a user named. Where there are none, shipped or trained ones serve."""

    victims: Mapping[str, Network] = field(default_factory=dict)
    strangers: Mapping[str, Network] = field(default_factory=dict)
    references: Mapping[str, Network] = field(default_factory=dict)
    controls: Mapping[str, Network] = field(default_factory=dict)
    algorithm: Algorithm | None = None
    files: Sequence[Suspect] = ()
    """The victims and strangers again, with how each was read."""
    pool: Pool | None = None
    """A service's own, in place of `references` and `controls`."""


def gather_victims(study: Study, given: Given) -> list[Victim]:
    if not given.victims and study.scale.victim_steps:
        if given.strangers or given.references or given.controls or given.algorithm:
            raise PoolError(
                "At this size every agent is trained. To use your own, give --agent too."
            )
        return _trained(study, study.scale.victim_steps)
    pool = given.pool or chosen_pool(
        study.profile, study.device, references=given.references, controls=given.controls
    )
    victims = given.victims or _shipped(study, pool)
    controls = {control.name: control.network for control in pool.controls}
    others = {**victims, **(given.strangers or controls)}
    return [
        Victim(
            name,
            network,
            given.algorithm or _algorithm_of(name, network),
            pool.without([network.graph.digest]),
            _first(study.scale.strangers, others, but=network),
            given.files,
        )
        for name, network in victims.items()
    ]


def _algorithm_of(name: str, network: Network) -> Algorithm:
    """From the command that made it, or else from its file's name. PPO can tune any policy."""
    said = re.search(r"--algorithm (\S+)", network.graph.origin.command or "")
    text = said[1] if said else name.lower()
    return next((a for a in (Algorithm.DQN, Algorithm.A2C) if a in text), Algorithm.PPO)


def _first(count: int, agents: Mapping[str, Network], *, but: Network) -> dict[str, Network]:
    rest = [pair for pair in agents.items() if pair[1].graph.digest != but.graph.digest]
    return dict(rest[:count])


def _shipped(study: Study, pool: Pool) -> dict[str, Network]:
    if not pool.controls:
        raise PoolError(f"No agents ship for {study.profile}. Name a victim with --agent FILE.")

    def weights(agent: Agent) -> int:
        return sum(tensor.size for tensor in agent.network.graph.tensors.values())

    agent = (min if study.size is Size.QUICK else max)(pool.controls, key=weights)
    return {agent.name: agent.network}


def _trained(study: Study, steps: int) -> list[Victim]:
    """Each victim's references share its algorithm. Controls and strangers are of the others."""
    families = {
        algorithm: [_train(study, algorithm, place, steps) for place in range(len(_RATE_FACTORS))]
        for algorithm in _PAPERS_ALGORITHMS
    }
    victims = []
    for algorithm, (victim, *references) in families.items():
        others = [family for kind, family in families.items() if kind is not algorithm]
        controls = [agent for family in others for agent in family[-_CONTROLS_FROM_EACH:]]
        strangers = {a.name: a.network for family in others for a in family[:-_CONTROLS_FROM_EACH]}
        pool = Pool(study.profile, (*_as(Role.REFERENCE, references), *controls))
        first = _first(study.scale.strangers, strangers, but=victim.network)
        victims.append(Victim(victim.name, victim.network, algorithm, pool, first))
    return victims


def _as(role: Role, agents: Sequence[Agent]) -> list[Agent]:
    return [replace(agent, role=role) for agent in agents]


def _train(study: Study, algorithm: Algorithm, place: int, steps: int) -> Agent:
    name, preset = f"{algorithm}-{place}", Preset.PAPER if study.profile.atari else Preset.RECIPE
    # No two share a seed: equal first weights would make them relatives.
    seed = (study.seed * 3 + _PAPERS_ALGORITHMS.index(algorithm)) * len(_RATE_FACTORS) + place
    run = Run(study.profile, seed, steps, algorithm=algorithm, preset=preset)
    rate = run.settings().learning_rate * _RATE_FACTORS[place]
    run = replace(run, overrides={"learning_rate": rate})
    inputs, progress = ("victim", run.command()), study.stage(f"training {name}")
    checkpoint = study.checkpoint(inputs)
    network = study.network(
        inputs,
        lambda: train(run, device=study.device, checkpoint=checkpoint, progress=progress).graph,
    )
    return Agent(name, network, Role.CONTROL)
