"""Who may join a pool. One copy among the controls would hide every copy of its parent."""

from dataclasses import replace

from flare.core.envs.play_check import check_play
from flare.core.envs.task import open_task
from flare.core.fingerprint.claim import claim_from_seed
from flare.core.fingerprint.suspects import Suspect
from flare.core.fingerprint.verification import ask
from flare.core.pool.agents import Agent, Pool
from flare.errors import PoolError
from flare.formats.pool import Role
from flare.formats.results import Method, PlayCheck
from flare.progress import Progress, portion, silent
from flare.rules.keyed_2.decision import looks_related


def admit(candidate: Agent, pool: Pool, *, seed: int, progress: Progress = silent) -> PlayCheck:
    """Raise PoolError with the reason, unless `candidate` plays and is new to the pool."""
    for member in pool.agents:
        if member.digest == candidate.digest:
            raise PoolError(f"{candidate.name} is a duplicate: {member.name} has the same weights.")
    kept = pool.without([candidate.digest, *candidate.parents]).agents
    if relatives := [member.name for member in pool.agents if member not in kept]:
        raise PoolError(
            f"{candidate.name} is not independent: its recorded lineage ties it to {relatives[0]}."
        )
    checking = portion(progress, 0, 0.6, "checking that it can play")
    play = check_play(candidate.network, pool.profile, seed=seed, progress=checking)
    if not play.can_play:
        raise PoolError(
            f"{candidate.name} cannot play {pool.profile}: its mean return is "
            f"{play.mean_return:.1f}, a random player's is {play.random_return:.1f}, and it needs "
            f"more than {play.needed_return:.1f}."
        )
    if pool.agents:
        _refuse_copies(candidate, pool, seed, portion(progress, 0.6, 1))
    return play


def _refuse_copies(candidate: Agent, pool: Pool, seed: int, progress: Progress) -> None:
    """The candidate is the owner, each member in turn the suspect, and the rest the controls."""
    members = Pool(pool.profile, tuple(replace(a, role=Role.CONTROL) for a in pool.agents))
    claim = claim_from_seed(
        candidate.network,
        open_task(pool.profile),
        members,
        method=Method.KEYED,
        seed=seed,
        progress=progress,
    )
    for member in members.agents:
        if looks_related(ask(claim, Suspect.of(member.network), nonce=seed)):
            raise PoolError(
                f"{candidate.name} acts like a copy of {member.name}, which is in the pool. "
                "Add an agent that was trained independently."
            )
