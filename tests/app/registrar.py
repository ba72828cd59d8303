"""One of several processes that register at once: DATA ACCOUNT_ID COUNT."""

import sys
from pathlib import Path

from flare.app.accounts.tables import Account
from flare.app.log.service import service_of
from flare.app.registrations.service import register
from flare.app.settings import load_settings
from flare.app.signing.service import add_owner_key, rotate_service_key
from flare.app.startup import open_resources
from flare.evidence.key_events import key_added
from flare.evidence.keys import PrivateKey, key_id
from flare.evidence.statements import PolicyDigests, Registration


def main(data, account_id, count):
    key = PrivateKey.generate()
    with open_resources(load_settings(Path(data))) as resources:
        with resources.database.writing() as db:
            owner = db.get(Account, account_id)
            names = {"service": service_of(db), "owner": owner.identity}
            add_owner_key(db, resources.ring, key_added(key, **names, time=db.now), owner=owner)
        for number in range(int(count)):
            print("ready", flush=True)
            sys.stdin.readline()
            statement = Registration(
                **names,
                key=key_id(key),
                policy=PolicyDigests(file=key_id(key), weights=None),
                profile={"env": "CartPole-v1", "atari": None},
                method="keyed",
                settings={},
                made_by="owner",
                commitment=f"{number:064x}",
            )
            with resources.database.writing() as db:
                register(db, resources.ring, statement.sign(key), owner=owner)
            if number == 1:
                with resources.database.writing() as db:
                    rotate_service_key(db, resources.ring)


if __name__ == "__main__":
    main(*sys.argv[1:])
