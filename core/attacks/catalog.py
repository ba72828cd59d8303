"""Makes a thief's copy from a list such as `["finetune:hard", "prune:0.3", "snap", "sample"]`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from flare.actions import Actions
from flare.core.attacks import filters, weights
from flare.core.attacks.bounds import check_bounded
from flare.core.attacks.buttons import fire_table
from flare.core.attacks.foresight import Foresighted
from flare.core.attacks.frame_predictor import PredictorTraining, check_predictable, train_predictor
from flare.core.attacks.imitation import imitate
from flare.core.attacks.radial import radial
from flare.core.attacks.regression import distil_by_regression
from flare.core.attacks.retraining import retrain
from flare.core.attacks.steps import ATTACKS, Needs, Stage, Step, parse_steps, split_attacks
from flare.core.attacks.tuning import GENTLE, HARD, finetune
from flare.core.attacks.wrappers import Filtered, PartlyRandom, Remapped, Sampled, WithActionNoise
from flare.core.envs.games import spaces_of
from flare.core.policies.graph import Graph
from flare.core.policies.loading import fitted_network
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.policies.noisy import SampledMode
from flare.core.rl.inherited import with_noisy_layers
from flare.core.rl.settings import Algorithm
from flare.core.rl.states import playable_scale, scores_of, watch
from flare.core.seeds import draw_seed, stream
from flare.errors import FlareError
from flare.evidence.encoding import sha256_hex
from flare.formats.profile import Profile
from flare.policy import Observations, Policy
from flare.progress import Progress, portion, silent

__all__ = ["ATTACKS", "Copy", "apply_attacks", "check_attacks", "split_attacks"]


class Copy(NamedTuple):
    network: Network
    """The changed weights, without any wrapper."""
    policy: Policy
    """What the thief serves."""
    checkpoints: tuple[Path, ...]
    """Where its steps may have saved their training."""


class _Training(TypedDict):
    seed: int
    checkpoint: Path | None
    progress: Progress


def check_attacks(steps: Sequence[str], profile: Profile, graph: Graph | None = None) -> None:
    """Raise FlareError for an unknown attack, a bad value, or one that does not fit."""
    spaces = spaces_of(profile)
    has = Needs.FRAMES if spaces.has_frames else Needs.VECTORS
    for step in parse_steps(steps):
        if step.attack.actions not in (None, spaces.actions.kind):
            raise FlareError(
                f"The attack {step.name!r} needs {step.attack.actions} actions, "
                f"but {profile} has {spaces.actions.kind} ones."
            )
        if max(step.features, default=0) >= (count := prod(spaces.shape)):
            raise FlareError(f"The features of {profile} are numbered from 0 to {count - 1}.")
        if step.attack.needs and step.attack.needs is not has:
            raise FlareError(
                f"The attack {step.name!r} needs {step.attack.needs.value}, "
                f"but {profile} has {has.value}."
            )
        if step.name == "fire":
            _fire_table(step, profile)
        if step.name == "foresight":
            check_predictable(profile)
    if graph:
        _check_network(parse_steps(steps), graph)


def _check_network(steps: list[Step], graph: Graph) -> None:
    is_noisy, is_distilled = bool(graph.sigmas), False
    for step in steps:
        if step.name == "radial" and not is_distilled:
            check_bounded(graph)
        if step.name == "noisy-dqn" and not is_distilled:
            with_noisy_layers(graph)
        if step.name == "permute" and not is_distilled:
            weights.permute(graph, rng=stream(0, "trial"))
        if step.name == "rescale" and not is_distilled:
            weights.rescale(graph, rng=stream(0, "trial"))
        is_distilled = is_distilled or step.name == "distil"
        is_noisy = step.name == "noisy-dqn" or (is_noisy and step.name != "distil")
    if not is_noisy and any(step.name == "draw" for step in steps):
        raise FlareError(
            "The attack 'draw' needs noisy layers, and this network has none. "
            "Put the attack 'noisy-dqn' before it."
        )


def apply_attacks(
    steps: Sequence[str],
    network: Network,
    profile: Profile,
    *,
    seed: int,
    checkpoints: Path | None = None,
    progress: Progress = silent,
) -> Copy:
    """Check every step, then apply them. `network` stays as it is.

    Steps of one stage act in the order listed; the order between stages is fixed by `Stage`.
    Long training resumes from the folder `checkpoints`.
    """
    check_attacks(steps, profile, network.graph)
    parsed = parse_steps(steps)

    def at(stage: Stage) -> list[tuple[Step, np.random.Generator]]:
        chosen = (step for step in parsed if step.attack.stage is stage)
        return [(s, stream(seed, f"attack {stage.name} {i}")) for i, s in enumerate(chosen)]

    changes, saved = at(Stage.WEIGHTS), []
    for index, (step, rng) in enumerate(changes):
        share = portion(progress, index / len(changes), (index + 1) / len(changes))
        run = repr((step, seed, index, profile, identity_of(network.graph)))
        name = f"{step.name}-{sha256_hex(run.encode())[:32]}.checkpoint"
        checkpoint = checkpoints / name if checkpoints else None
        saved.append(checkpoint)
        changed = _change_weights(step, network, profile, rng, checkpoint, share)
        network = Network(changed, network.device)
    thief = _Thief(network, profile, cache(partial(_states_of, network, profile, seed)))
    policy: Policy = network
    for step, rng in at(Stage.CHOICE):
        policy = thief.choosing(step, rng)
    for step, _ in reversed(at(Stage.INPUT)):
        policy = Filtered(policy, thief.input_filter(step))
    for step, rng in at(Stage.ACTION):
        policy = thief.with_other_actions(step, policy, rng)
    progress(1, "attacked")
    return Copy(network, policy, tuple(filter(None, saved)))


def _states_of(network: Network, profile: Profile, seed: int) -> Observations:
    """A recorded task has no simulator, so a stored copy plays in the one that it was made in."""
    made_in = network.graph.origin.profile
    if profile.recording and made_in and not made_in.recording:
        profile = made_in
        network = fitted_network(network.graph, profile, name=network.name, device=network.device)
    return watch(network, profile, stream(seed, "watch"))


def _change_weights(
    step: Step,
    network: Network,
    profile: Profile,
    rng: np.random.Generator,
    checkpoint: Path | None,
    progress: Progress,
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
        case "rescale":
            return weights.rescale(network.graph, rng=rng)
        case "finetune" | "regrow":
            return finetune(
                network,
                profile,
                HARD if step.value == "hard" else GENTLE,
                seed=draw_seed(rng),
                hold_zeros=step.name == "finetune",
                progress=progress,
            )
    steps, seed = int(step.value), draw_seed(rng)
    run = _Training(seed=seed, checkpoint=checkpoint, progress=progress)
    match step.name:
        case "distil" if network.graph.continuous:
            return distil_by_regression(network, profile, steps=steps, seed=seed, progress=progress)
        case "distil" | "informed":
            return imitate(network, profile, informed=step.name == "informed", steps=steps, **run)
        case "radial":
            return radial(network, profile, steps=steps, episodes=4, max_steps=500, **run)[0]
    (tuned,) = retrain(network, profile, Algorithm(step.name), [steps], **run)
    return tuned


@dataclass(frozen=True)
class _Thief:
    network: Network
    profile: Profile
    states: Callable[[], Observations]
    """Plays only when a wrapper asks, and only once."""

    def choosing(self, step: Step, rng: np.random.Generator) -> Policy:
        network = self.network
        if step.name == "draw":
            return SampledMode(network, rng)
        if step.name == "sample":
            scale = playable_scale(scores_of(network, self.states()))
            return Sampled(network, float(step.value) / scale, rng)
        predictor = train_predictor(network, self.profile, PredictorTraining(), seed=draw_seed(rng))
        threshold, share = float(predictor.threshold), float(step.value)
        return Foresighted(network, predictor, threshold=threshold, suboptimal=share, rng=rng)

    def input_filter(self, step: Step) -> Callable[[Observations], Observations]:
        match step.name:
            case "round":
                return partial(filters.round_levels, step=int(step.value))
            case "blur":
                return partial(filters.blur, sigma=float(step.value))
            case "snap":
                background = filters.background_of(self.states())
                return partial(filters.snap, background=background, tolerance=int(step.value))
        states, value = self.states(), float(step.value)
        chosen = np.full(states.shape[1:], not step.features)
        chosen.flat[list(step.features)] = True
        if step.name == "grid":
            return partial(filters.round_to_grid, steps=value * states.std(axis=0) * chosen)
        low, high = np.quantile(states, [value, 1 - value], axis=0)
        low, high = np.where(chosen, low, -np.inf), np.where(chosen, high, np.inf)
        return partial(filters.clip_features, low=low, high=high)

    def with_other_actions(self, step: Step, policy: Policy, rng: np.random.Generator) -> Policy:
        actions = self.network.actions
        if step.name == "random":
            return PartlyRandom(policy, float(step.value), actions, rng)
        if step.name == "action-noise":
            spread = self.network.act(self.states()).std(axis=0)
            return WithActionNoise(policy, float(step.value) * spread, actions, rng)
        share = 0.5 if step.value == "random" else 1.0
        return Remapped(policy, _fire_table(step, self.profile), share, rng)


def _fire_table(step: Step, profile: Profile) -> Actions:
    return fire_table(profile, press=step.value != "release", release=step.value != "hold")
