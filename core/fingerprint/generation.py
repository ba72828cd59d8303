"""What is made once for an owner: the fingerprint set, and the bank of queries for it."""

from collections.abc import Sequence

import numpy as np

from flare.core.envs.games import Games, spaces_of
from flare.core.envs.states import collect_states
from flare.core.fingerprint.flare_masks import FlareSettings, make_flare_masks
from flare.core.fingerprint.keyed_masks import make_keyed_masks
from flare.core.fingerprint.queries import Bank, Kind
from flare.core.fingerprint.sets import (
    FingerprintSet,
    keyed_mask_shape,
    secret_stream,
    secret_targets,
)
from flare.core.policies.network import Network
from flare.core.pool.agents import Agent, Pool
from flare.core.seeds import stream
from flare.errors import FingerprintError, PoolError
from flare.formats.pool import WANTED_REFERENCES, Role, how_to_add
from flare.formats.profile import Profile
from flare.formats.results import Method
from flare.progress import Progress, portion, silent
from flare.rules.keyed_1.boundary import make_probes
from flare.rules.transcript import PROBE_QUERIES

_BANK_CLEAN = 1100
_BANK_PER_MASK = 12
_BANK_PROBES = 1000


def make_set(
    owner: Network,
    pool: Pool,
    *,
    method: Method,
    key: bytes,
    generation: int = 0,
    flare_settings: FlareSettings | None = None,
    progress: Progress = silent,
) -> FingerprintSet:
    """The same policy, references, key and generation give the same set."""
    references = pool.without([owner.graph.digest]).references
    if method is Method.FLARE and not spaces_of(pool.profile).has_frames:
        raise FingerprintError(
            f"The published method masks images, but {pool.profile} has vector observations. "
            "Use the keyed method."
        )
    if method is Method.FLARE and not references:
        raise PoolError(
            f"The published method needs reference agents, and {pool.profile} has none. "
            + how_to_add(pool.profile, WANTED_REFERENCES, Role.REFERENCE)
        )
    return shape_set(
        owner,
        references,
        pool.profile,
        method=method,
        key=key,
        generation=generation,
        flare_settings=flare_settings,
        progress=progress,
    )


def shape_set(
    owner: Network,
    references: Sequence[Agent],
    profile: Profile,
    *,
    method: Method,
    key: bytes,
    generation: int = 0,
    flare_settings: FlareSettings | None = None,
    progress: Progress = silent,
) -> FingerprintSet:
    """`make_set` without its checks."""
    spaces = spaces_of(profile)
    networks = [reference.network for reference in references]
    rng = secret_stream(key, generation, "masks")
    masks, targets, wanted = np.zeros(0, np.int8), np.zeros(0, np.int64), 0
    if method is Method.FLARE:
        settings = flare_settings or FlareSettings()
        masks = make_flare_masks(owner, networks, profile, settings, rng=rng, progress=progress)
        wanted = settings.masks
    elif spaces.has_frames:
        with Games(profile, 2, rng) as games:
            states = collect_states(owner, games, count=256, rounds=1, steps=200, rng=rng)
        targets = secret_targets(key, generation, spaces.actions)
        shape = keyed_mask_shape(profile, spaces)
        masks = make_keyed_masks(
            owner, networks, states.observations, targets, shape=shape, rng=rng, progress=progress
        )
        wanted = len(targets)
    else:
        references = ()
    return FingerprintSet(
        method=method,
        profile=profile,
        owner_digest=owner.graph.digest,
        key=key,
        generation=generation,
        masks=masks,
        targets=targets,
        wanted_masks=wanted,
        references=tuple(reference.digest for reference in references),
    )


def make_bank(
    owner: Network,
    fingerprints: FingerprintSet,
    pool: Pool,
    *,
    seed: int,
    progress: Progress = silent,
) -> Bank:
    """Play fresh games for the queries, and note what the owner and the controls answer."""
    if fingerprints.method is Method.FLARE:
        return Bank.empty()
    rng, masks = stream(seed, "bank"), len(fingerprints.masks)
    # Strangers seem more alike in short games, which all show the same few situations.
    with Games(pool.profile, 4, rng) as games:
        states = collect_states(
            owner,
            games,
            count=_BANK_CLEAN + masks * _BANK_PER_MASK,
            rounds=3,
            steps=300,
            rng=rng,
            progress=portion(progress, 0, 0.7),
        )
    if masks:
        # Where a game shows few states, both tests get fewer.
        masked = (
            len(states.games) * _BANK_PER_MASK // (_BANK_CLEAN + masks * _BANK_PER_MASK) * masks
        )
        is_masked = np.arange(len(states.games)) < masked
        kinds = np.where(is_masked, Kind.MASKED, Kind.CLEAN).astype(np.uint8)
        units = np.where(is_masked, np.arange(len(kinds)) % masks, states.games)
        bank = Bank(states.observations, kinds, units, {})
    else:
        probes = make_probes(owner, states.observations, count=_BANK_PROBES, rng=rng)
        sides = probes.reshape(-1, *probes.shape[2:])
        kinds = np.full(len(sides), Kind.BOUNDARY, dtype=np.uint8)
        bank = Bank(sides, kinds, np.arange(len(sides)) // PROBE_QUERIES, {})
    networks = [owner, *(c.network for c in pool.without([owner.graph.digest]).controls)]
    for done, network in enumerate(networks):
        progress(0.7 + 0.3 * done / len(networks), "questioning the controls")
        everything = np.arange(len(bank.kinds))
        bank.answers[network.graph.digest] = bank.ask(network, everything, fingerprints.masks)
    return bank
