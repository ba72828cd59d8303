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
