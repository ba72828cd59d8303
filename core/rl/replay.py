"""DQN's memory. Each frame is held once, as bytes, and lives as long as a transition names it."""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flare.actions import Actions
from flare.core.rl.training_games import Moves
from flare.policy import Observations, Spaces

_State = tuple[bytes, ...]


class _Transition(NamedTuple):
    state: _State
    action: int
    reward: float
    discount: float
    following: _State


class Batch(NamedTuple):
    states: Tensor
    actions: Tensor
    rewards: Tensor
    """The discounted sum, up to `following`."""
    discounts: Tensor
    """The weight of the value of `following`: 0 where nothing follows."""
    following: Tensor


class Replay:
    def __init__(
        self, spaces: Spaces, games: int, *, capacity: int, gamma: float, lookahead: int = 1
    ) -> None:
        self._spaces, self._capacity = spaces, capacity
        self._gamma, self._lookahead = gamma, lookahead
        # Small observations are kept whole: a bytes object's own overhead would undo the saving.
        self._is_stack = spaces.has_frames and int(np.prod(spaces.shape[1:])) >= 1024
        self._transitions: list[_Transition] = []
        self._added = 0
        self._open: list[deque[tuple[_State, int, float]]] = [deque() for _ in range(games)]
        self._latest: list[_State] = [() for _ in range(games)]

    def __len__(self) -> int:
        return len(self._transitions)

    def add(self, states: Observations, actions: Actions, moves: Moves) -> None:
        """One decision in each game."""
        for game, waiting in enumerate(self._open):
            known = {frame: frame for frame in self._latest[game]}
            state = self._shared(states[game], known)
            self._latest[game] = following = self._shared(moves.following[game], known)
            waiting.append((state, int(actions[game]), float(moves.rewards[game])))
            is_terminal = bool(moves.terminal[game])
            left_open = 0 if is_terminal or moves.restarted[game] else self._lookahead - 1
            while len(waiting) > left_open:
                reward = sum(self._gamma**i * step[2] for i, step in enumerate(waiting))
                discount = 0.0 if is_terminal else self._gamma ** len(waiting)
                first, action, _ = waiting.popleft()
                self._keep(_Transition(first, action, reward, discount, following))

    def sample(self, size: int, rng: np.random.Generator, device: torch.device) -> Batch:
        drawn = [self._transitions[index] for index in rng.integers(len(self), size=size).tolist()]
        states, actions, rewards, discounts, following = zip(*drawn, strict=True)
        numbers = (torch.tensor(column, device=device) for column in (actions, rewards, discounts))
        chosen, summed, weights = numbers
        first, last = (self._stacked(column).to(device) for column in (states, following))
        return Batch(first, chosen, summed, weights, last)

    def _shared(self, observation: Observations, known: dict[bytes, bytes]) -> _State:
        frames = map(np.ndarray.tobytes, observation if self._is_stack else [observation])
        return tuple(known.setdefault(frame, frame) for frame in frames)

    def _keep(self, transition: _Transition) -> None:
        if len(self) < self._capacity:
            self._transitions.append(transition)
        else:
            self._transitions[self._added % self._capacity] = transition
        self._added += 1

    def _stacked(self, states: tuple[_State, ...]) -> Tensor:
        joined = bytearray().join([frame for state in states for frame in state])
        flat = np.frombuffer(joined, self._spaces.dtype)
        return torch.from_numpy(flat.reshape(len(states), *self._spaces.shape))
