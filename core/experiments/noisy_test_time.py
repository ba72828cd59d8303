"""Does learned weight noise blunt FGSM in play, or only hide the gradient?"""

from collections.abc import Iterator

from flare.core.attacks.impact import WorstPlayer, impact
from flare.core.device import torch_stream
from flare.core.envs.games import Games
from flare.core.envs.rollout import play
from flare.core.experiments.attacks.fgsm import Knowledge, play_under_attack
from flare.core.experiments.noisy_agents import (
    KINDS,
    differences,
    epsilons,
    reach_for,
    summary,
    trained_agents,
)
from flare.core.experiments.study import Row, Study
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.formats.studies import DIFFERENCE


def noisy_test_time(study: Study, start: Graph | None) -> Iterator[Row]:
    """Each agent's replica is the next seed's, of the same kind."""
    agents = {
        kind: [agent.network for agent in trained_agents(study, kind, start)] for kind in KINDS
    }
    attacks = [(k, e) for e in epsilons(study) for k in Knowledge if k is not Knowledge.NONE]
    for knowledge, epsilon in [(Knowledge.NONE, 0.0), *attacks]:
        heading = {
            "env": str(study.profile),
            "attack": knowledge.value,
            "epsilon": round(epsilon, 4),
        }
        found = {}
        for kind, networks in agents.items():
            pairs = zip(networks, [*networks[1:], networks[0]], strict=True)
            found[kind] = [_attacked(study, *pair, knowledge, epsilon) for pair in pairs]
            row = heading | {"kind": kind, "seeds": len(networks)}
            for name in ("return", "impact", "flip_rate"):
                row |= summary(name, [seed[name] for seed in found[kind]])
            yield row
        if knowledge is not Knowledge.NONE:
            lost, flips = (
                differences(found["noisy"], found["plain"], n) for n in ("impact", "flip_rate")
            )
            yield heading | {"kind": DIFFERENCE, "seeds": study.scale.seeds} | lost | flips


def return_range(study: Study, network: Network) -> tuple[float, float]:
    """Its return with no attack, and that of always playing its worst action."""
    scale = study.scale

    def worst() -> Row:
        rng, player = stream(study.seed, "test games"), WorstPlayer(network)
        played = play(
            player, study.profile, episodes=scale.episodes, rng=rng, max_steps=scale.episode_steps
        )
        return {"return": float(played.returns.mean())}

    least = study.figures(
        ("worst", identity_of(network.graph), scale.episodes, scale.episode_steps), worst
    )
    return _play_attacked(study, network, network, Knowledge.NONE, 0.0)["return"], least["return"]


def _attacked(
    study: Study, victim: Network, replica: Network, knowledge: Knowledge, epsilon: float
) -> Row:
    if knowledge is Knowledge.AVERAGED and not victim.sigmas:
        knowledge = Knowledge.WHITE_BOX
    source = replica if knowledge is Knowledge.BLACK_BOX else victim
    found, (clean, least) = (
        _play_attacked(study, victim, source, knowledge, epsilon),
        return_range(study, victim),
    )
    return found | {"impact": impact(clean, found["return"], least)}


def _play_attacked(
    study: Study, victim: Network, replica: Network, knowledge: Knowledge, epsilon: float
) -> Row:
    scale = study.scale

    def make() -> Row:
        study.stage(f"{knowledge}, ε = {epsilon:.3g}")
        reach = reach_for(study, victim, epsilon)
        with Games(study.profile, scale.episodes, stream(study.seed, "test games")) as games:
            found = play_under_attack(
                victim,
                knowledge,
                games,
                replica=replica,
                bound=reach,
                generator=torch_stream(study.seed, "siege"),
                max_steps=scale.episode_steps,
            )
        return {"return": found.mean_return, "flip_rate": found.flip_rate}

    sides = (identity_of(victim.graph), identity_of(replica.graph))
    return study.figures(
        ("under attack", sides, knowledge, epsilon, scale.episodes, scale.episode_steps), make
    )
