"""Do other masks survive fine-tuning as well? FLARE §5, with our keyed masks beside them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from flare.core.experiments import published as paper
from flare.core.experiments.attacks.uap import universal_perturbation
from flare.core.experiments.published import column_of, published
from flare.core.experiments.study import Row
from flare.core.experiments.trials import Trials
from flare.core.fingerprint.claim import Claim
from flare.core.fingerprint.flare_masks import make_flare_masks
from flare.core.fingerprint.sets import FingerprintSet, Masks, add_masks
from flare.core.policies.network import Network
from flare.core.rl.states import watch
from flare.core.seeds import stream
from flare.policy import Observations

_MASKS_COMPARED = 10


def uap(trials: Trials) -> Iterator[Row]:
    study, victim, copy = trials.study, trials.victim, trials.tuned()[-1]
    states, suspect = (
        watch(copy, study.profile, stream(study.seed, "copy's states")),
        trials.suspect(copy),
    )
    for generator, claim in {
        "uap": _uap_claim(trials),
        "flare": trials.flare,
        "keyed": trials.keyed,
    }.items():
        masks = claim.fingerprints.masks
        at = (study.profile, victim.algorithm, column_of(generator, paper.GENERATORS))
        yield (
            trials.heading(generator=generator, masks=len(masks))
            | _agreements(victim.network, copy, states, masks[:_MASKS_COMPARED])
            | {
                "verdict": trials.finding(suspect, claim).verdict.value,
                "paper_fooling": published(paper.GENERATOR_FOOLING, *at),
                "paper_aa": published(paper.GENERATOR_AA, *at),
            }
        )


def _uap_claim(trials: Trials) -> Claim:
    study, scale, victim, flare = trials.study, trials.scale, trials.victim, trials.flare
    settings = replace(
        trials.flare_settings, tries=scale.uap_tries, states_per_mask=scale.uap_states
    )

    def make() -> bytes:
        rng = stream(study.seed, "uap")
        masks = make_flare_masks(
            victim.network,
            [reference.network for reference in victim.pool.references],
            study.profile,
            settings,
            rng=rng,
            generator=partial(
                universal_perturbation, victim.network, passes=scale.uap_passes, rng=rng
            ),
            progress=study.stage(f"{victim.name}: UAP masks"),
        )
        return replace(flare.fingerprints, masks=masks).to_bytes()

    data = study.remember(("uap", trials.identity, settings, scale.uap_passes), make)
    return replace(flare, fingerprints=FingerprintSet.from_bytes(data))


def _agreements(victim: Network, copy: Network, states: Observations, masks: Masks) -> Row:
    """AA counts only where a mask fools the victim. States are split by their clean actions."""
    clean = victim.act(states)
    shape = (len(masks), len(states))
    own, copied = (
        np.array([network.act(add_masks(states, mask)) for mask in masks]).reshape(shape)
        for network in (victim, copy)
    )
    fooled, alike = own != clean, np.broadcast_to(copy.act(states) == clean, shape)
    row: Row = {}
    for name, chosen in {"agreeing": alike, "differing": ~alike}.items():
        shares = {"fooling": fooled[chosen], "aa": (own == copied)[chosen & fooled]}
        row |= {f"{name}_{k}": float(v.mean()) if v.size else None for k, v in shares.items()}
    return row
