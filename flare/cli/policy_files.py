"""Opening the policy files that a command names."""

from pathlib import Path

from core.device import pick_device
from core.envs.profile import Profile
from core.policies.loading import load_network
from core.policies.network import Network
from flare.cli.options import read_policy_file


def open_policy(path: Path, profile: Profile) -> Network:
    return load_network(read_policy_file(path), profile, name=str(path), device=pick_device())
