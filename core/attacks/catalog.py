"""Makes a thief's copy from a list such as `["finetune:hard", "prune:0.3", "snap", "sample"]`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from core.attacks import filters, weights
from core.attacks.buttons import fire_table
from core.attacks.steps import ATTACKS, Needs, Stage, Step, parse_steps, split_attacks
from core.attacks.tuning import GENTLE, HARD, finetune
from core.attacks.wrappers import Filtered, PartlyRandom, Remapped, Sampled
from core.envs.games import spaces_of
from core.envs.profile import Profile
from core.errors import FlareError
from core.policies.graph import Graph
from core.policies.network import Network
from core.policies.policy import Actions, Observations, Policy
from core.progress import Progress, portion, silent
from core.rl.states import logit_scale, scores_of, watch
from core.seeds import draw_seed, stream

__all__ = ["ATTACKS", "Copy", "apply_attacks", "check_attacks", "split_attacks"]

_MIN_SAMPLING_CONFIDENCE = 0.5


class Copy(NamedTuple):
    network: Network
    """The changed weights, without any wrapper."""
    policy: Policy
    """What the thief serves."""


def check_attacks(steps: Sequence[str], profile: Profile) -> None:
    """Raise FlareError for an unknown attack, a bad value, or one that does not fit `profile`."""
    has = Needs.FRAMES if spaces_of(profile).has_frames else Needs.VECTORS
    for step in parse_steps(steps):
        if step.attack.needs and step.attack.needs is not has:
            raise FlareError(
                f"The attack {step.name!r} needs {step.attack.needs.value}, "
                f"but {profile} has {has.value}."
            )
        if step.name == "fire":
            _fire_table(step, profile)


def apply_attacks(
    steps: Sequence[str],
    network: Network,
    profile: Profile,
    *,
    seed: int,
    progress: Progress = silent,
) -> Copy:
    """Check every step, then apply them. `network` stays as it is.

    Steps of one stage act in the order listed; the order between stages is fixed by `Stage`.
    """
    check_attacks(steps, profile)
    parsed = parse_steps(steps)

    def at(stage: Stage) -> list[tuple[Step, np.random.Generator]]:
        chosen = (step for step in parsed if step.attack.stage is stage)
        return [(s, stream(seed, f"attack {stage.name} {i}")) for i, s in enumerate(chosen)]

    changes = at(Stage.WEIGHTS)
    for index, (step, rng) in enumerate(changes):
        share = portion(progress, index / len(changes), (index + 1) / len(changes))
        network = Network(_change_weights(step, network, profile, rng, share), network.device)
    thief = _Thief(network, profile, cache(lambda: watch(network, profile, stream(seed, "watch"))))
    policy: Policy = network
    for step, rng in at(Stage.CHOICE):
        policy = thief.sampled(step, rng)
    for step, _ in reversed(at(Stage.INPUT)):
        policy = Filtered(policy, thief.input_filter(step))
    for step, rng in at(Stage.ACTION):
        policy = thief.with_other_actions(step, policy, rng)
    progress(1, "attacked")
    return Copy(network, policy)


def _change_weights(
    step: Step, network: Network, profile: Profile, rng: np.random.Generator, progress: Progress
) -> Graph:
    match step.name:
        case "prune":
            return weights.prune(network.graph, share=float(step.value))
        case "quantise":
            return weights.quantise(network.graph, bits=int(step.value))
        case "noise":
            return weights.add_noise(network.graph, strength=float(step.value), rng=rng)
        case "permute":
            return weights.permute(network.graph, rng=rng)
        case _:
            return finetune(
                network,
                profile,
                HARD if step.value == "hard" else GENTLE,
                seed=draw_seed(rng),
                hold_zeros=step.name == "finetune",
                progress=progress,
            )


@dataclass(frozen=True)
class _Thief:
    network: Network
    profile: Profile
    states: Callable[[], Observations]
    """Plays only when a wrapper asks, and only once."""

    def sampled(self, step: Step, rng: np.random.Generator) -> Policy:
        """Scores too flat to play from, as Q-values are, are sharpened first."""
        scores = scores_of(self.network, self.states())
        scale = max(1, logit_scale(scores, confidence=_MIN_SAMPLING_CONFIDENCE))
        return Sampled(self.network, float(step.value) / scale, rng)

    def input_filter(self, step: Step) -> Callable[[Observations], Observations]:
        match step.name:
            case "round":
                return partial(filters.round_levels, step=int(step.value))
            case "blur":
                return partial(filters.blur, sigma=float(step.value))
            case "snap":
                background = filters.background_of(self.states())
                return partial(filters.snap, background=background, tolerance=int(step.value))
            case _:
                spread = self.states().std(axis=0)
                return partial(filters.round_to_grid, steps=float(step.value) * spread)

    def with_other_actions(self, step: Step, policy: Policy, rng: np.random.Generator) -> Policy:
        if step.name == "random":
            return PartlyRandom(policy, float(step.value), spaces_of(self.profile).actions, rng)
        share = 0.5 if step.value == "random" else 1.0
        return Remapped(policy, _fire_table(step, self.profile), share, rng)


def _fire_table(step: Step, profile: Profile) -> Actions:
    return fire_table(profile, press=step.value != "release", release=step.value != "hold")
