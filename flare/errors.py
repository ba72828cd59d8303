"""Expected failures. The CLI turns them into exit code 2, the API into problems."""


class FlareError(Exception):
    """Bad input. The message names the cause, is safe to show, and holds no secret."""


class ProfileError(FlareError):
    """The environment is unknown, not allowed, or of a kind that cannot be judged."""


class PolicyFileError(FlareError):
    """The bytes are not a policy that can be run."""


class PolicyMismatchError(FlareError):
    """The policy's inputs or actions do not fit the environment."""


class PoolError(FlareError):
    """The pool lacks agents, or refuses one."""


class FingerprintError(FlareError):
    """A fingerprint set cannot be made, read, or used with this policy."""


class RemoteError(FlareError):
    """A remote agent cannot be questioned. The message never quotes what the agent sent."""
