"""The action-conditional frame predictor of Visual Foresight (Lin et al., 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flare.actions import Actions
from flare.core.device import torch_stream
from flare.core.envs.games import Games, spaces_of
from flare.core.envs.rollout import run_episodes
from flare.core.policies.network import Network
from flare.core.rl.actor_critic import initialise
from flare.core.seeds import stream
from flare.errors import FlareError
from flare.formats.profile import Profile
from flare.policy import Observations
from flare.progress import Progress, portion, silent

_CONVOLUTIONS = ((64, 8, 1), (128, 6, 1), (128, 7, 1), (128, 4, 0))  # filters, kernel, padding
_UNITS, _SIDE = 2048, 3
_BATCH, _GAMES_AT_ONCE = 32, 10
_ALARM_PERCENTILE = 0.95


@dataclass(frozen=True)
class PredictorTraining:
    """The paper's is PredictorTraining(100, 27_000, 10, 1). A tenth of the games is held out."""

    games: int = 10
    max_steps: int = 400
    epochs: int = 2
    shrink: int = 8
    """Every layer is this many times narrower, and learns this many times as fast."""


class FramePredictor(nn.Module):
    mean_frame: Tensor
    threshold: Tensor
    """τ: the surprise that only 5% of clean, held-out states pass."""

    def __init__(self, actions: int, shrink: int) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        channels, units = 3, _UNITS // shrink
        for index, (filters, kernel, padding) in enumerate(_CONVOLUTIONS):
            filters //= shrink
            encoder += [nn.Conv2d(channels, filters, kernel, 2, padding), nn.ReLU()]
            mirrored = nn.ConvTranspose2d(filters, channels if index else 1, kernel, 2, padding)
            decoder = [nn.ReLU(), mirrored, *decoder]
            channels = filters
        flat = channels * _SIDE**2
        self.encoder = nn.Sequential(
            *encoder, nn.Flatten(), nn.Linear(flat, units), nn.ReLU(), nn.Linear(units, units)
        )
        self.embedding = nn.Parameter(torch.ones(actions, units))
        unflatten = nn.Unflatten(1, (channels, _SIDE, _SIDE))
        self.decoder = nn.Sequential(
            nn.Linear(units, units), nn.Linear(units, flat), unflatten, *decoder
        )
        self.register_buffer("mean_frame", torch.zeros(84, 84))
        self.register_buffer("threshold", torch.zeros(()))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """The stacks, with their newest frame predicted from the three before it."""
        earlier = (states[:, -4:-1] - self.mean_frame) / 255
        newest = self.decoder(self.encoder(earlier) * self.embedding[actions])
        return torch.cat([states[:, :-1], 255 * newest + self.mean_frame], 1)

    def to_bytes(self) -> bytes:
        return safetensors.torch.save(
            {k: v.cpu().contiguous() for k, v in self.state_dict().items()}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        tensors = safetensors.torch.load(data)
        actions, units = tensors["embedding"].shape
        predictor = cls(actions, _UNITS // units)
        predictor.load_state_dict(tensors)
        return predictor


def surprise(seen: Tensor, foreseen: Tensor) -> Tensor:
    """How far the scores on each state lie from those on its prediction."""
    return (seen.softmax(1) - foreseen.softmax(1)).abs().mean(1)


def is_predictable(profile: Profile) -> bool:
    return bool(profile.atari and profile.atari.frame_stack >= 4 and profile.atari.frame_size == 84)


def check_predictable(profile: Profile) -> None:
    if not is_predictable(profile):
        raise FlareError(
            "Visual Foresight predicts the newest of four 84×84 Atari frames, but "
            f"{profile} has observations of shape {spaces_of(profile).shape}."
        )


def train_predictor(
    network: Network,
    profile: Profile,
    training: PredictorTraining,
    *,
    seed: int,
    progress: Progress = silent,
) -> FramePredictor:
    check_predictable(profile)
    rng, device = stream(seed, "foresight"), network.device
    games = _record(network, profile, training, rng, portion(progress, 0, 0.3))
    held_out = max(len(games) // 10, 1)
    predictor = FramePredictor(spaces_of(profile).actions.size, training.shrink)
    initialise(predictor, torch_stream(seed, "predictor"), gains={predictor.decoder[-1]: 0.01})
    predictor.mean_frame.copy_(
        torch.tensor(np.mean([frames.mean(0) for frames, _ in games], axis=0))
    )
    predictor.to(device)
    optimiser = torch.optim.Adam(predictor.parameters(), 1e-4 * training.shrink)
    stack = network.graph.input_shape[0]

    def batches(chosen: list[tuple[Observations, Actions]]) -> Iterator[tuple[Tensor, Tensor]]:
        places = [(game, step) for game in chosen for step in range(stack, len(game[0]))]
        for rows in np.array_split(rng.permutation(len(places)), -(-len(places) // _BATCH)):
            drawn = [places[row] for row in rows]
            states = np.stack([frames[step - stack + 1 : step + 1] for (frames, _), step in drawn])
            actions = np.array([played[step - 1] for (_, played), step in drawn])
            yield torch.from_numpy(states).to(device).float(), torch.from_numpy(actions).to(device)

    for epoch in range(training.epochs):
        for states, actions in batches(games[held_out:]):
            progress(0.3 + 0.7 * epoch / training.epochs, "training the frame predictor")
            optimiser.zero_grad()
            ((predictor(states, actions) - states)[:, -1] / 255).square().mean().backward()
            nn.utils.clip_grad_value_(predictor.parameters(), 0.1)
            optimiser.step()
    with torch.no_grad():
        clean = [
            surprise(
                network.scores(states), network.scores(predictor(states, actions).clamp(0, 255))
            )
            for states, actions in batches(games[:held_out])
        ]
        predictor.threshold.copy_(torch.cat(clean).quantile(_ALARM_PERCENTILE))
    return predictor


def _record(
    network: Network,
    profile: Profile,
    training: PredictorTraining,
    rng: np.random.Generator,
    progress: Progress,
) -> list[tuple[Observations, Actions]]:
    """Each clean game's frames, once each, and the action that followed each."""
    seen: list[list[tuple[Observations, int]]] = []

    def player(_step: int, running: NDArray[np.intp], observations: Observations) -> Actions:
        actions = network.act(observations)
        for game, state, action in zip(running, observations, actions, strict=True):
            seen[-1 - game].append((state[-1].copy(), action))
        return actions

    while count := min(training.games - len(seen), _GAMES_AT_ONCE):
        progress(len(seen) / training.games, "recording clean games")
        seen += [[] for _ in range(count)]
        with Games(profile, count, rng) as games:
            run_episodes(games, player, max_steps=training.max_steps)
    return [(np.stack([f for f, _ in game]), np.array([a for _, a in game])) for game in seen]
