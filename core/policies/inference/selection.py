"""Chooses among a file's readings by playing them, and says when it cannot."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from flare.core.envs.games import spaces_of
from flare.core.policies.inference.options import USUAL, Option
from flare.core.policies.inference.trial_play import TrialPlay, acts_like, play_trial, random_trial
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.errors import PolicyFileError, PolicyMismatchError
from flare.formats.profile import Profile
from flare.formats.reading import Choices, Reading, read_option
from flare.policy import Observations

Make = Callable[[Choices], Network]

_SANE_SCORE = 50.0
"""Logits, and Q-values of clipped rewards, stay below it. Frames 255 times too bright pass it."""
_NOISE_ROWS = 128
_DEMOTED = 2.5
_PLAY_OUTWEIGHS = 2.0
"""Up to this much more oddness, clearly better play wins."""


@dataclass(frozen=True)
class _Tried:
    option: Option
    played: TrialPlay


def choose_by_play(options: Sequence[Option], make: Make, profile: Profile) -> Reading:
    """`make` raises what `loading.fitted_network` raises."""
    if len(options) > 1 and spaces_of(profile).has_frames:
        options = _screened(options, make, profile)
    # A graph that gives sane scores is taken at its word.
    if len(options) == 1 or (not options[0].choices and options[1].oddness > USUAL):
        return Reading(choices=options[0].choices, inferred=options[0].inferred)
    tried = _try(options, make, profile)
    playing = [one for one in tried if one.played.beats(random_trial(profile))]
    if not playing:
        # The play check warns of this. Should it pass all the same, no reading is ruled out.
        usual = [one for one in tried if one.option.oddness <= _PLAY_OUTWEIGHS]
        as_it_is = next((option for option in options if not option.choices), options[0])
        return _reading(as_it_is, usual, question=None)
    chosen, doubts = _choose(playing, random_trial(profile))
    rivals = [one for one in playing if one is not chosen]
    return _reading(chosen.option, rivals, question=_question(chosen, doubts) if doubts else None)


def choose_without_play(options: Sequence[Option], make: Make) -> Reading:
    """The likeliest reading. Those that may act differently are its rivals."""
    first, rivals = options[0], []
    # One action can win on all noisy frames, so there noise rules nothing out.
    has_frames = any("scale" in option.choices for option in options)
    for option in options[1:]:
        with suppress(PolicyFileError, PolicyMismatchError):
            other = make(option.choices)
            if has_frames or not _acts_alike_on_noise(make(first.choices), other):
                rivals.append(option)
    # Only play can show how a graph's frames are scaled, however unusual a scale is.
    close = [
        o for o in rivals if o.oddness <= USUAL or (not first.choices and "scale" in o.choices)
    ]
    question = None
    if close:
        every = [option.choices for option in (first, *close[:3])]
        ways = " or ".join(read_option(choices, unlike=_shared(every)) for choices in every)
        question = (
            "It can be read in several ways, and without a simulator (--env) nothing shows which "
            f"is right. Say which: {ways}."
        )
    others = tuple(option.choices for option in rivals)
    return Reading(choices=first.choices, inferred=first.inferred, rivals=others, question=question)


def _acts_alike_on_noise(one: Network, other: Network) -> bool:
    noise = stream(0, "readings without play").normal(size=(_NOISE_ROWS, *one.graph.input_shape))
    return acts_like(other, noise, one.act(noise))


def _shared(readings: Sequence[Choices]) -> Choices:
    return dict(set.intersection(*(set(choices.items()) for choices in readings)))


def _screened(options: Sequence[Option], make: Make, profile: Profile) -> list[Option]:
    """Without playing: a wrong scale makes huge scores, or leaves the frames no effect."""
    screened = []
    for option in options:
        is_odd = option.oddness <= USUAL and not _is_sane(
            option, make, random_trial(profile).states
        )
        screened.append(option._replace(oddness=option.oddness + _DEMOTED * is_odd))
    screened.sort(key=lambda option: option.oddness)
    return [one._replace(oddness=one.oddness - screened[0].oddness) for one in screened]


def _is_sane(option: Option, make: Make, states: Observations) -> bool:
    try:
        with torch.inference_mode():
            scores = (network := make(option.choices)).scores(torch.from_numpy(states[::4]))
    except (PolicyFileError, PolicyMismatchError):
        return False
    is_raw = option.choices.get("scale", "1") == "1"
    if is_raw and not scores.abs().max() < _SANE_SCORE:
        return False
    return not option.choices or len(np.unique(network.actions_from(scores), axis=0)) > 1


def _try(options: Sequence[Option], make: Make, profile: Profile) -> list[_Tried]:
    """Frames cost seconds a reading, so there the rare ones wait until no usual one plays."""
    tried: list[_Tried] = []
    has_frames = spaces_of(profile).has_frames
    for option in options:
        has_player = any(one.played.beats(random_trial(profile)) for one in tried)
        if has_frames and has_player and option.oddness > USUAL:
            break
        with suppress(PolicyFileError, PolicyMismatchError):
            network = make(option.choices)
            states = random_trial(profile).states
            is_stuck = has_frames and len(np.unique(network.act(states), axis=0)) == 1
            if not is_stuck and not any(one.played.is_like(network) for one in tried):
                tried.append(_Tried(option, play_trial(network, profile)))
    return tried


def _choose(playing: list[_Tried], random: TrialPlay) -> tuple[_Tried, list[_Tried]]:
    """The reading to use, and those that cannot be ruled out beside it."""
    best = max((one.played for one in playing), key=lambda played: played.mean)
    halfway = (best.mean + random.mean) / 2
    fit = [one for one in playing if one.played.mean >= halfway or not best.beats(one.played)]
    chosen = fit[0]
    for one in fit:
        is_near = one.option.oddness <= fit[0].option.oddness + _PLAY_OUTWEIGHS
        if is_near and one.played.beats(chosen.played):
            chosen = one
    far_better = chosen.played.mean + (chosen.played.mean - random.mean) / 2
    doubts = [
        one
        for one in fit
        if one.option.oddness <= chosen.option.oddness + USUAL
        or (one.played.beats(chosen.played) and one.played.mean > far_better)
    ]
    return chosen, [one for one in doubts if one is not chosen]


def _question(chosen: _Tried, doubts: list[_Tried]) -> str:
    every = [chosen, *doubts[:3]]
    shared = _shared([one.option.choices for one in every])
    ways = (
        f"{read_option(one.option.choices, unlike=shared)} (return {one.played.mean:+.1f})"
        for one in every
    )
    return f"Several readings play, but act differently. Say which is right: {' or '.join(ways)}."


def _reading(option: Option, rivals: Sequence[_Tried], *, question: str | None) -> Reading:
    others = [one.option.choices for one in rivals if one.option.choices != option.choices]
    return Reading(
        choices=option.choices,
        inferred=option.inferred,
        rivals=tuple(others),
        question=question,
    )
