"""A policy file as it acts when it is deployed."""

from flare.core.attacks.catalog import apply_attacks
from flare.core.attacks.steps import split_attacks
from flare.core.policies.network import Network
from flare.core.policies.noisy import in_mode
from flare.core.seeds import stream
from flare.errors import FlareError
from flare.formats.profile import Profile
from flare.modes import Mode
from flare.policy import Policy


def as_deployed(network: Network, profile: Profile, *, mode: Mode, seed: int) -> Policy:
    """In the given mode, or inside the wrappers that `flare attack` wrote into its file."""
    policy = in_mode(network, mode, stream(seed, "sampled mode"))
    if not (wrappers := network.graph.origin.wrappers):
        return policy
    if mode is not Mode.MEAN:
        raise FlareError(f"{network.name} has wrappers, which play it in the mean mode only.")
    if split_attacks(wrappers)[0]:
        raise FlareError(f"{network.name} lists a change of weights among its wrappers.")
    return apply_attacks(wrappers, network, profile, seed=seed).policy
