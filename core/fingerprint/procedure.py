"""The steps, in order: `make_set`, `make_bank`, `examine`, and then `verdict.decide`."""

from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import make_bank, make_set
from flare.core.fingerprint.sets import KEY_BYTES
from flare.core.fingerprint.verification import Claim, examine
from flare.core.policies.network import Network
from flare.core.pool.agents import Pool
from flare.core.seeds import stream
from flare.formats.results import Method
from flare.progress import Progress, portion, silent

__all__ = ["Claim", "claim_from_seed", "examine", "make_bank", "make_set"]


def claim_from_seed(
    owner: Network,
    pool: Pool,
    *,
    method: Method,
    seed: int,
    flare_settings: FlareSettings | None = None,
    progress: Progress = silent,
) -> Claim:
    """For local comparisons. The key follows from the seed, so it is no secret."""
    split = 1.0 if method is Method.FLARE else 0.35
    fingerprints = make_set(
        owner,
        pool,
        method=method,
        key=stream(seed, "key").bytes(KEY_BYTES),
        flare_settings=flare_settings,
        progress=portion(progress, 0, split),
    )
    bank = make_bank(owner, fingerprints, pool, seed=seed, progress=portion(progress, split, 1))
    return Claim(owner, fingerprints, bank)
