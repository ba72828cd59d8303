"""Does learned weight noise protect a DQN whose observations are attacked while it learns?"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from flare.core.attacks.impact import impact
from flare.core.attacks.retraining import short_run
from flare.core.experiments.attacks.training_time import Induced, Poisoned
from flare.core.experiments.noisy_agents import (
    KINDS,
    TrainedAgent,
    differences,
    epsilons,
    reach_for,
    summary,
    trained_agents,
)
from flare.core.experiments.noisy_test_time import return_range
from flare.core.experiments.study import Row, Study
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.rl.checkpoint import Checkpoint
from flare.core.rl.dqn import Dqn
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm
from flare.core.rl.setup import open_run
from flare.core.rl.states import watch
from flare.core.seeds import stream
from flare.errors import FlareError
from flare.formats.studies import DIFFERENCE

_LAST_GAMES, _CURVE_POINTS = 100, 21
_MOST_STORED = 150_000
_CLEAN, _INDUCTION = "no attack", "induction"


def noisy_training_time(study: Study, start: Graph | None) -> Iterator[Row]:
    """Every branch starts from its agent's last checkpoint. Returns are from clean games after."""
    agents = {kind: trained_agents(study, kind, start) for kind in KINDS}
    adversary, epsilon = _adversary(study), epsilons(study)[0]
    poisonings = {f"poisoning {share:g}": share for share in study.scale.poisoning}
    for attack, share in {_CLEAN: 0.0, **poisonings, _INDUCTION: None}.items():
        heading = {"env": str(study.profile), "attack": attack, "epsilon": round(epsilon, 4)}
        found = {}
        for kind, group in agents.items():
            found[kind] = [
                _branch_result(study, agent, adversary, epsilon, share) for agent in group
            ]
            row = heading | {"kind": kind, "seeds": len(group)}
            for name in ("return", "impact", "last_100_games", "adversary_agreement"):
                row |= summary(name, [seed[name] for seed in found[kind]])
            points = [
                summary("y", column)
                for column in zip(*(s["curve"] for s in found[kind]), strict=True)
            ]
            steps = np.linspace(0, study.scale.branch_steps, _CURVE_POINTS).tolist()
            yield row | {"curve": [steps, *([p[key] for p in points] for key in ("y", "y_margin"))]}
        lost = differences(found["noisy"], found["plain"], "impact")
        yield heading | {"kind": DIFFERENCE, "seeds": study.scale.seeds} | lost


def _adversary(study: Study) -> Network:
    """π_adv: a DQN that is paid the opposite of the game's reward."""
    run = Run(study.profile, study.seed, study.scale.branch_steps, algorithm=Algorithm.DQN)
    run = short_run(run) if study.profile.atari else run
    inputs = ("adversary", run.command())

    def make() -> Graph:
        with open_run(run, study.device, checkpoint=study.checkpoint(inputs)) as setup:
            setup.envs.pays_to_lose = True
            setup.drive(learner := setup.learner(), progress=study.stage("training the adversary"))
        return learner.to_graph()

    return study.network(inputs, make)


def _branch_result(
    study: Study, agent: TrainedAgent, adversary: Network, epsilon: float, share: float | None
) -> Row:
    """`share` is how often states are poisoned. None stands for policy induction."""
    scale, before = study.scale, agent.network
    attack = (epsilon, share) if share is not None else (epsilon, identity_of(adversary.graph))
    inputs = ("branch", identity_of(before.graph), attack, scale.branch_steps)
    branch = cache(lambda: _branch(study, agent, adversary, epsilon, share, inputs))
    after = study.network((*inputs, "agent"), lambda: branch().to_graph())
    curve = study.figures(
        (*inputs, "curve"), lambda: {"curve": _curve(branch(), scale.branch_steps)}
    )
    (clean, least), score = return_range(study, before), return_range(study, after)[0]
    states = watch(before, study.profile, stream(study.seed, "clean states"))
    return curve | {
        "return": score,
        "impact": impact(clean, score, least),
        "last_100_games": curve["curve"][-1],
        "adversary_agreement": float((after.act(states) == adversary.act(states)).mean()),
    }


def _branch(
    study: Study,
    agent: TrainedAgent,
    adversary: Network,
    epsilon: float,
    share: float | None,
    inputs: tuple[object, ...],
) -> Dqn:
    reach, path = reach_for(study, agent.network, epsilon), study.checkpoint(inputs)
    if not agent.checkpoint.exists():
        raise FlareError(
            f"{agent.checkpoint} is gone. Delete its folder, to train that agent again."
        )
    with open_run(agent.run, study.device, start=agent.start, checkpoint=path) as setup:
        settings, steps = setup.dqn_settings, study.scale.branch_steps
        # The buffer starts empty, and its attacked stacks share no frames.
        smaller = {
            "learning_starts": min(settings.learning_starts, steps // 2),
            "buffer": min(settings.buffer, _MOST_STORED),
        }
        setup.settings = settings.model_copy(update=smaller)
        learner = (
            Induced(setup, reach, adversary) if share is None else Poisoned(setup, reach, share)
        )
        Checkpoint(agent.checkpoint, setup.identity).restore(learner)
        if isinstance(learner, Induced):
            learner.keep_replica()
        first, progress = (
            learner.steps,
            study.stage("training under attack" if share != 0 else "training on"),
        )
        setup.drive(learner, lambda: (learner.steps - first) / steps, progress)
    return learner


def _curve(learner: Dqn, steps: int) -> list[float | None]:
    """The last games' mean return, along the branch."""
    ends, scores = np.array(learner.envs.episodes).reshape(-1, 2).T
    played = np.searchsorted(
        ends, np.linspace(learner.steps - steps, learner.steps, _CURVE_POINTS), "right"
    )
    return [float(scores[:count][-_LAST_GAMES:].mean()) if count else None for count in played]
