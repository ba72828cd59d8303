"""A remote agent as a `Policy`. A query that fails gets no action, and never a made-up one."""

from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from flare.actions import Actions, ActionSpace
from flare.core.policies.remote.endpoint import Endpoint
from flare.core.policies.remote.forms import Form, GarbledError, OipForm, PlainForm
from flare.core.policies.remote.journal import Journal, Purpose
from flare.core.policies.remote.pacing import RequestPacer, require_success
from flare.errors import RemoteError
from flare.policy import Observations, Spaces
from flare.transport import HttpConnection, NoReplyError

_TRIES = 3
_FAILED_BATCHES = 3
"""In a row. After that many, the job fails."""
_BATCH_REFUSALS = (400, 413, 422)


class RemoteAgent:
    """`act` answers the tests' queries. `player` is the same agent, on the play check's budget."""

    def __init__(
        self,
        endpoint: Endpoint,
        spaces: Spaces,
        connection: HttpConnection,
        pacer: RequestPacer,
        journal: Journal,
    ) -> None:
        self.endpoint, self.journal, self.player = endpoint, journal, _Player(self, spaces.actions)
        self._spaces, self._connection, self._pacer = spaces, connection, pacer
        self._batch, self._failed_batches = endpoint.max_batch, 0
        self._budgets = {"tests": endpoint.query_budget, "play": endpoint.play_budget}

    def act(self, observations: Observations, purpose: Purpose = "tests") -> Actions:
        """A failed query is left unanswered. Raises RemoteError once going on is pointless."""
        answers, known = self._spaces.actions.unanswered(0), self.journal.replay(observations)
        if known:
            answers = np.array(known, dtype=answers.dtype)
        while len(answers) < len(observations):
            rest = observations[len(answers) :]
            found = self._ask(rest, purpose)
            self.journal.record(rest[: len(found)], found)
            answers = np.concatenate([answers, found])
        return answers

    @cached_property
    def _form(self) -> Form:
        if self.endpoint.protocol == "json":
            return PlainForm(self._spaces.actions)
        retrying = self._pacer.retrying(_TRIES, NoReplyError)
        try:
            reply = retrying(lambda: require_success(self._pacer.call(self._connection.get)))
        except NoReplyError as error:
            raise RemoteError(
                f"The agent's server {error}, when asked for the model's metadata."
            ) from None
        whole_numbers = self._spaces.has_frames and not self.endpoint.unit_frames
        return OipForm.declared_in(reply.body, self._spaces, whole_numbers=whole_numbers)

    def _ask(self, observations: Observations, purpose: Purpose) -> Actions:
        """Answers to the first few observations."""
        form, batch = self._form, observations

        def attempt() -> Actions:
            nonlocal batch
            while left := self._budgets[purpose] - self.journal.sent(purpose):
                batch = observations[: min(form.batch or self._batch, left)]
                try:
                    found = self._send(form, batch, purpose)
                except (NoReplyError, GarbledError) as error:
                    self.journal.note_fault(f"The agent's server {error}.")
                    raise
                if found is not None:
                    self._failed_batches = 0
                    return found
                self._batch = len(batch) // 2
            name = "query" if purpose == "tests" else "play"
            budget = f"{name} budget of {self._budgets[purpose]:,} observations"
            self.journal.note_fault(f"The {budget} ran out.")
            return self._spaces.actions.unanswered(len(observations))

        with suppress(NoReplyError, GarbledError):
            return self._pacer.retrying(_TRIES, NoReplyError, GarbledError)(attempt)
        self._failed_batches += 1
        if self._failed_batches == _FAILED_BATCHES:
            requests = _TRIES * _FAILED_BATCHES
            raise RemoteError(f"{self.journal.fault} {requests} requests in a row failed.")
        return self._spaces.actions.unanswered(len(batch))

    def _send(self, form: Form, batch: Observations, purpose: Purpose) -> Actions | None:
        """None if the server refuses the batch, and a smaller one is possible."""
        is_scaled = self.endpoint.unit_frames and self._spaces.has_frames
        body = form.request((batch / 255).round(7) if is_scaled else batch)
        self.journal.charge(purpose, len(batch))
        reply = self._pacer.call(partial(self._connection.post, body, suffix=form.suffix))
        if not reply.is_success:
            self.journal.charge(purpose, -len(batch))
        if reply.status in _BATCH_REFUSALS and len(batch) > 1 and not form.batch:
            return None
        actions, space = form.answers(require_success(reply).body, len(batch)), self._spaces.actions
        if not space.is_valid(actions).all():
            self.journal.note_fault(f"The agent gave actions that are not {space}.")
        return actions


class _Player:
    """A game cannot go on without an action, so here a failed query raises."""

    def __init__(self, agent: RemoteAgent, space: ActionSpace) -> None:
        self._agent, self._space = agent, space

    def act(self, observations: Observations) -> Actions:
        actions = self._agent.act(observations, "play")
        if not self._space.is_valid(actions).all():
            raise RemoteError(self._agent.journal.fault)
        return actions
