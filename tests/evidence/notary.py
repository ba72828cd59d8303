"""The service's side of the evidence, in memory. It checks nothing, so it can also misbehave."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from flare.evidence.audit import audit_log
from flare.evidence.bundle import Timestamps, build_bundle
from flare.evidence.checkpoint import ConsistencyProof, service_identity, sign_checkpoint
from flare.evidence.commitment import Opening, commit
from flare.evidence.encoding import sha256_hex
from flare.evidence.entries import Logged, entry_for
from flare.evidence.envelope import Envelope
from flare.evidence.key_events import key_added, key_revoked, key_rotated
from flare.evidence.keys import PrivateKey, key_id
from flare.evidence.registration import issue_receipt
from flare.evidence.statements import (
    Acceptance,
    PolicyDigests,
    Registration,
    SuspectIdentity,
    Verdict,
)
from flare.evidence.tree import append_leaf, prove_consistency, tree_root

NOW = datetime(2025, 3, 1, 12, tzinfo=UTC)


class MemoryNodes(dict):
    def read(self, ids):
        return {node: self[node] for node in ids if node in self}


@dataclass
class Case:
    registration: Logged
    receipt: Envelope
    acceptance: Logged | None = None
    verdict: Logged | None = None


def registration_for(service, signer, /, **changes):
    opening = Opening.new(fingerprint_set=b"masks", secret_key=bytes(32))
    fields = {
        "service": service,
        "owner": "alice",
        "key": key_id(signer),
        "policy": PolicyDigests(file=sha256_hex(b"file"), weights=sha256_hex(b"weights")),
        "profile": {"env": "Pong", "atari": {"sticky_actions": 0.0}},
        "method": "keyed",
        "settings": {"masks": 10},
        "made_by": "owner",
        "commitment": commit(opening, service=service, owner="alice"),
    }
    return Registration(**fields | changes)


class Notary:
    def __init__(self):
        self.key = PrivateKey.generate()
        self.first_key = self.key.public_key()
        self.service = service_identity("notary.test", self.first_key)
        self.nodes, self.entries = MemoryNodes(), []
        self.service_keys, self.owner_keys = [], []
        self.service_keys.append(self.append(key_added(self.key, **self.about(None))))

    @property
    def size(self):
        return len(self.entries)

    def about(self, owner):
        return {"service": self.service, "owner": owner, "time": NOW}

    def append(self, envelope):
        entry, index = entry_for(envelope), self.size
        self.nodes.update(append_leaf(self.nodes, entry.leaf_hash(), index=index))
        self.entries.append(entry)
        return Logged(index=index, envelope=envelope)

    def grow(self, count=1):
        for _ in range(count):
            self.append(key_added(PrivateKey.generate(), **self.about("bob")))

    def checkpoint(self):
        root = tree_root(self.nodes, size=self.size)
        return sign_checkpoint(self.key, origin=self.service, size=self.size, root=root)

    def proof(self, old, new):
        hashes = prove_consistency(self.nodes, old_size=old, new_size=new)
        return ConsistencyProof(old_size=old, new_size=new, hashes=hashes)

    def audit(self, **options):
        options = {"service_keys": self.service_keys} | options
        return audit_log(self.first_key, self.checkpoint(), self.entries, **options)

    def rotate(self):
        old, new = self.key, PrivateKey.generate()
        self.service_keys.append(self.append(key_rotated(old, new, **self.about(None))))
        self.key = new
        return old

    def revoke(self, key, owner="alice"):
        envelope = key_revoked(key.public_key(), service_key=self.key, **self.about(owner))
        (self.owner_keys if owner else self.service_keys).append(self.append(envelope))

    def add_owner_key(self, replacing=None):
        key, about = PrivateKey.generate(), self.about("alice")
        envelope = key_rotated(replacing, key, **about) if replacing else key_added(key, **about)
        self.owner_keys.append(self.append(envelope))
        return key

    def register(self, signer, **changes):
        logged = self.append(registration_for(self.service, signer, **changes).sign(signer))
        return Case(logged, issue_receipt(logged, self.nodes, self.key, time=NOW))

    def acceptance(self, case, **changes):
        fields = {
            "service": self.service,
            "registration": case.registration.envelope.digest(),
            "receipt": case.receipt.digest(),
            "suspect": SuspectIdentity(endpoint="https://suspect.test/act", supplied_by="judy"),
            "requested_by": "alice",
            "nonce": secrets.token_hex(32),
            "time": NOW,
        }
        return Acceptance(**fields | changes)

    def verdict(self, accepted, /, **changes):
        fields = {
            "service": self.service,
            "acceptance": accepted.digest(),
            "finding": {"verdict": "match", "mask": {"value": 0.97, "low": 1e-7, "high": 1.0}},
            "controls": [sha256_hex(b"control")],
            "rule": "keyed/1",
            "software": "flare-notary 0.1.0",
            "generation": 0,
            "transcript": sha256_hex(b"transcript"),
            "time": NOW,
        }
        return Verdict(**fields | changes)

    def judge(self, case, *, signer=None, acceptance=(), verdict=()):
        case.acceptance = self.append(self.acceptance(case, **dict(acceptance)).sign(self.key))
        statement = self.verdict(case.acceptance.envelope, **dict(verdict))
        case.verdict = self.append(statement.sign(signer or self.key))
        return case

    def bundle(self, case, *, authority=None, **changes):
        stamped = ("registration", "verdict") if authority else ()
        stamps = {name: authority.stamp(vars(case)[name].envelope.to_bytes()) for name in stamped}
        parts = vars(case) | {
            "size": self.size,
            "service_keys": self.service_keys,
            "owner_keys": self.owner_keys,
            "timestamps": Timestamps(**stamps),
        }
        return build_bundle(self.nodes, self.key, **parts | changes).to_file()
