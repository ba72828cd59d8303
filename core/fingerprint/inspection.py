"""Sets that an owner makes: the judge's inspection, and making one that will pass it."""

import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from flare.core.envs.games import spaces_of
from flare.core.envs.states import Sampling, Simulator
from flare.core.envs.task import Task
from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import make_set
from flare.core.fingerprint.revealed_sets import false_claim, read_revealed
from flare.core.fingerprint.sets import KEY_BYTES, FingerprintSet, Masks, add_masks
from flare.core.policies.network import Network
from flare.core.pool.agents import Pool
from flare.core.seeds import stream
from flare.errors import FingerprintError, PoolError
from flare.formats.pool import MIN_CONTROLS, Role, how_to_add
from flare.formats.results import Method
from flare.policy import Observations
from flare.progress import Progress, portion, silent
from flare.rules.flare_1 import VOTE_AGREEMENT
from flare.rules.keyed_1.calibration import Table
from flare.rules.keyed_1.mask import score_masks

_STATES = 256
_STATES_PER_MASK = {Method.KEYED: 12, Method.FLARE: 64}
_LEAST_FOOLING = 0.4
"""Half of what the published filter asks, since these states are not the ones that it saw."""
_OWNERS_MARGIN = 0.08
"""The judge draws other states, so an owner's own inspection is stricter by this much."""
_OWNERS_TRIES = 3


def inspect_revealed(
    data: bytes,
    owner: Network,
    pool: Pool,
    *,
    key: bytes,
    method: Method,
    settings: dict[str, JsonValue],
    seed: int,
    progress: Progress = silent,
) -> FingerprintSet:
    """The set to verify with. Raises FingerprintError, or PoolError if controls are too few."""
    found = read_revealed(
        data,
        key=key,
        method=method,
        profile=pool.profile,
        settings=settings,
        owner_digest=owner.graph.digest,
        spaces=spaces_of(pool.profile),
        flare_masks=FlareSettings().masks,
    )
    controls = len(pool.without([owner.graph.digest]).controls)
    if len(found.masks) and (missing := MIN_CONTROLS - controls) > 0:
        raise PoolError(
            f"Masks that an owner made must be tried on {MIN_CONTROLS} controls, and "
            f"{pool.profile} has {controls}. The registration and its date stand: reveal again "
            f"once there are enough. {how_to_add(pool.profile, missing, Role.CONTROL)}"
        )
    if fault := find_fault(found, owner, pool, stream(seed, "inspection"), 0, progress):
        raise false_claim(fault)
    return found


def make_own_set(
    owner: Network, task: Task, pool: Pool, *, method: Method, progress: Progress = silent
) -> FingerprintSet:
    """A set under a fresh secret key, which has passed the judge's trial on `pool`'s controls."""
    for _ in range(_OWNERS_TRIES):
        key = secrets.token_bytes(KEY_BYTES)
        made = make_set(
            owner, task, pool, method=method, key=key, progress=portion(progress, 0, 0.8)
        )
        if made.wanted_masks and not len(made.masks):
            raise FingerprintError("No mask passed the filters. Use the keyed method.")
        rng, trying = stream(key, "inspection"), portion(progress, 0.8, 1)
        if not (fault := find_fault(made, owner, pool, rng, _OWNERS_MARGIN, trying)):
            return made
    raise FingerprintError(
        f"A service could refuse each of the {_OWNERS_TRIES} sets that were made. In the last, "
        f"{fault} Have the service make the set, with `flare sets create`."
    )


def find_fault(
    found: FingerprintSet,
    owner: Network,
    pool: Pool,
    rng: np.random.Generator,
    margin: float,
    progress: Progress,
) -> str | None:
    """Why these masks would wrong an independent agent, if they would."""
    masks = found.masks
    if not len(masks):
        return None

    def draw(player: Network) -> Observations:
        """(masks, states, *shape)"""
        seen = Simulator(pool.profile).collect(player, _STATES, Sampling(2, 1, 300), rng)
        size = (len(masks), _STATES_PER_MASK[found.method])
        return seen.observations[rng.integers(len(seen.observations), size=size)]

    states = draw(owner)
    owners = _answers(owner, states, masks)
    if found.method is Method.FLARE:
        fooled = (owners != _answers(owner, states, np.zeros_like(masks))).mean(1).min()
        if fooled < _LEAST_FOOLING + margin:
            return (
                f"a mask changes the owner's action on only {fooled:.0%} of states, so any agent "
                "that plays alike would agree under it."
            )
    controls = pool.without([owner.graph.digest]).controls
    for done, control in enumerate(controls):
        progress(done / len(controls), "trying the masks on the controls")
        if found.method is Method.KEYED:
            effect = _follows(found, owners, _answers(control.network, states, masks), margin)
        else:
            # In the published trial, the suspect steers the game.
            own = draw(control.network)
            agreement = _answers(owner, own, masks) == _answers(control.network, own, masks)
            effect = _outvoted(agreement, margin)
        if effect:
            return f"its masks also drive an independent control, which {effect}."
    return None


def _answers(network: Network, states: Observations, masks: Masks) -> NDArray[np.int64]:
    """(masks, states)"""
    batches = zip(states, masks, strict=True)
    return np.stack([network.act(add_masks(batch, mask)) for batch, mask in batches])


def _follows(
    found: FingerprintSet, owners: NDArray[np.int64], theirs: NDArray[np.int64], margin: float
) -> str | None:
    """A control is driven if its mask score is one that the rule calls high."""
    units = np.arange(len(owners)).repeat(owners.shape[1])
    table = Table(units, owners.ravel(), theirs.ravel(), np.zeros((0, len(units)), np.int64), 0)
    standing = score_masks(table, found.targets, spaces_of(found.profile).actions.size)
    if standing.score.value < standing.high_bar - margin:
        return None
    return f"plays their targets on {standing.score.value:.0%} of states"


def _outvoted(agreement: NDArray[Any], margin: float) -> str | None:
    votes = int((agreement.mean(1) >= VOTE_AGREEMENT - margin).sum())
    if 2 * votes <= len(agreement):
        return None
    return f"{votes} of {len(agreement)} masks would call stolen"
