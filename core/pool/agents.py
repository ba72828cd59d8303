"""A pool, loaded and ready to answer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import torch

from flare.core.policies.loading import load_network
from flare.core.policies.network import Network
from flare.core.pool.roster import shipped_members
from flare.errors import PoolError
from flare.formats.pool import Role
from flare.formats.profile import Profile


@dataclass(frozen=True)
class Agent:
    name: str
    network: Network
    role: Role
    parents: tuple[str, ...] = ()
    """Digests of its ancestors, as the pool's keeper recorded them. Never a file's own claim."""

    @property
    def digest(self) -> str:
        return self.network.graph.digest


@dataclass(frozen=True)
class Pool:
    profile: Profile
    agents: tuple[Agent, ...]

    @property
    def references(self) -> tuple[Agent, ...]:
        return tuple(agent for agent in self.agents if agent.role is Role.REFERENCE)

    @property
    def controls(self) -> tuple[Agent, ...]:
        return tuple(agent for agent in self.agents if agent.role is Role.CONTROL)

    def without(self, digests: Iterable[str | None]) -> Self:
        """Leave out those weights, and all that recorded lineage ties to them.

        This is the only way out of a pool: an agent is never dropped for what it scores.
        """
        family = {digest for digest in digests if digest}
        kept = self.agents
        while related := [a for a in kept if family & {a.digest, *a.parents}]:
            for agent in related:
                family |= {agent.digest, *agent.parents}
            kept = tuple(agent for agent in kept if agent not in related)
        return replace(self, agents=kept)


def shipped_pool(profile: Profile, device: torch.device) -> Pool:
    """Empty for a profile that has none."""
    agents = (
        Agent(m.name, load_network(m.read(), profile, name=m.name, device=device), m.role)
        for m in shipped_members(profile)
    )
    return Pool(profile, tuple(agents))


def chosen_pool(
    profile: Profile,
    device: torch.device,
    *,
    references: Mapping[str, Network],
    controls: Mapping[str, Network],
) -> Pool:
    """The agents given by name. A role for which none is given is filled from the shipped pool."""
    given = {Role.REFERENCE: references, Role.CONTROL: controls}
    agents: dict[str, Agent] = {}
    for role, networks in given.items():
        for name, network in networks.items():
            if same := agents.get(network.graph.digest):
                raise PoolError(
                    f"The {role} {name} has the same weights as the {same.role} {same.name}. "
                    "An agent can serve only once."
                )
            agents[network.graph.digest] = Agent(name, network, role)
    for agent in shipped_pool(profile, device).agents:
        if not given[agent.role]:
            agents.setdefault(agent.digest, agent)
    return Pool(profile, tuple(agents.values()))
