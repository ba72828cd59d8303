"""What every request works with, in the child process."""

from dataclasses import dataclass

import torch

from flare.app.blobs import Blobs, Staged
from flare.app.settings import Settings
from flare.core.policies.loading import load_network
from flare.core.policies.network import Network
from flare.core.pool.agents import Agent, Pool, shipped_pool
from flare.formats.profile import Profile
from flare.formats.reading import Choices, Reading
from flare.progress import Progress
from flare.worker import messages


@dataclass(frozen=True)
class Context:
    job_id: str
    seed: int
    settings: Settings
    blobs: Blobs
    device: torch.device
    progress: Progress

    def network(
        self, policy: messages.StoredPolicy, profile: Profile, choices: Choices | None = None
    ) -> Network:
        """As it was read when it came, unless `choices` says otherwise. Nothing is inferred."""
        if choices is None:
            choices = (policy.reading or Reading()).choices
        data = self.blobs.read(policy.file_sha256)
        return load_network(data, profile, name=policy.name, device=self.device, choices=choices)

    def pool(self, plan: messages.PoolPlan) -> Pool:
        added = [
            Agent(agent.name, self.network(agent, plan.profile), agent.role, tuple(agent.parents))
            for agent in plan.added
        ]
        return Pool(plan.profile, (*shipped_pool(plan.profile, self.device).agents, *added))

    def stage(self, content: bytes) -> Staged:
        return self.blobs.stage(content, job_id=self.job_id)
