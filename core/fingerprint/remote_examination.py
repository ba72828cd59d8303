"""Examining a suspect that answers over a network, within its budgets."""

from core.envs.ability import check_play
from core.errors import RemoteError
from core.fingerprint.examination import KEYED_PLAY_EPISODES, Claim, interview
from core.fingerprint.results import RemoteUse
from core.fingerprint.transcript import Transcript
from core.fingerprint.verdict import hangs_on_play
from core.policies.remote.agent import RemoteAgent
from core.pool.agents import Pool
from core.progress import Progress, portion, silent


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
