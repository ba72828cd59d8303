from flare.client._resources.accounts import Accounts
from flare.client._resources.cases import Cases
from flare.client._resources.jobs import Jobs
from flare.client._resources.log import PublicLog
from flare.client._resources.policies import Policies
from flare.client._resources.pools import Pools
from flare.client._resources.registrations import Registrations
from flare.client._resources.sets import Sets
from flare.client._resources.signing_keys import SigningKeys
from flare.client._resources.studies import Studies
from flare.client._resources.suspects import Suspects
from flare.client._resources.verifications import Verifications
from flare.client._resources.webhooks import Webhooks
from flare.client.types import FingerprintSet, Verification
from flare.progress import Progress, portion, silent


class Client(
    Accounts,
    Cases,
    Jobs,
    Policies,
    Pools,
    PublicLog,
    Registrations,
    Sets,
    SigningKeys,
    Studies,
    Suspects,
    Verifications,
    Webhooks,
):
    """One party's view of a server. Every failure is a `flare.errors.FlareError`.

    A `file` is a path, a file's bytes, a Stable-Baselines3 model or a `torch.nn.Module`. `read`
    overrides how it is read, and `profile` holds the profile settings that depart from the
    default. Lists run from newest to oldest, and fetch pages as they go.

    `home` holds the signing key and the receipts. The default is `FLARE_HOME`, or else
    `~/.config/flare-notary`. The account's first signing key is made when it is needed, and any
    further one by `add_signing_key`. Only the log can be read without `api_key`.
    """

    def verify(
        self, policy_id: str, suspect_id: str, *, progress: Progress = silent
    ) -> Verification:
        """Wait for the verdict on a suspect. A policy that has no set gets one first."""
        fingerprints = self.ensure_set(policy_id, progress=portion(progress, 0, 0.5))
        verification = self.create_verification(fingerprints["id"], suspect_id)
        self.wait(verification["job"]["id"], progress=portion(progress, 0.5, 1))
        return self.get_verification(verification["id"])

    def ensure_set(self, policy_id: str, *, progress: Progress = silent) -> FingerprintSet:
        """The policy's oldest keyed set, or else a new one. It is finished and registered."""
        usable = [
            made
            for made in self.list_sets()
            if (made["policy_id"], made["method"]) == (policy_id, "keyed")
            and made["job"]["state"] not in ("failed", "cancelled")
        ]
        if not usable:
            self.wait(self.get_policy(policy_id)["job"]["id"], progress=portion(progress, 0, 0.3))
            usable = [self.create_set(policy_id)]
        self.wait(usable[-1]["job"]["id"], progress=portion(progress, 0.3, 1))
        return self.get_set(usable[-1]["id"])
