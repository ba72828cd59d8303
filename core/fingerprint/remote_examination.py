"""Examining a suspect that answers over a network, within its budgets."""

from flare.core.envs.play_check import check_play
from flare.core.fingerprint.verification import KEYED_PLAY_EPISODES, Claim, interview
from flare.core.policies.remote.agent import RemoteAgent
from flare.core.pool.agents import Pool
from flare.errors import RemoteError
from flare.formats.results import RemoteUse
from flare.progress import Progress, portion, silent
from flare.rules.registry import hangs_on_play
from flare.rules.transcript import Transcript


def examine_remote(
    agent: RemoteAgent, claim: Claim, pool: Pool, *, nonce: int, progress: Progress = silent
) -> Transcript:
    """By the keyed method. A play check that breaks off counts as none: half a game is no score."""
    transcript = interview(
        agent,
        claim,
        pool,
        suspect_digest=None,
        nonce=nonce,
        budget=agent.endpoint.query_budget,
        progress=portion(progress, 0, 0.5),
    )
    play = None
    if hangs_on_play(transcript):
        try:
            play = check_play(
                agent.player,
                transcript.profile,
                seed=nonce,
                episodes=KEYED_PLAY_EPISODES,
                progress=portion(progress, 0.5, 1),
            )
        except RemoteError as error:
            agent.journal.note_fault(str(error))
    use = RemoteUse(
        test_observations=agent.journal.sent("tests"),
        play_observations=agent.journal.sent("play"),
        fault=agent.journal.fault,
    )
    return transcript.model_copy(update={"play": play, "remote": use})
