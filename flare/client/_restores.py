"""Telling what a restore of the service lost from any other change to its log.

The service's list of restores is not signed. So one explains a difference only where the log
shows it: the service's key is replaced at the first entry that the restore did not keep.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flare.client._home import KeptReceipt
from flare.client.types import LostRegistration, Restore
from flare.evidence.audit import Audit, Trusted, checkpoint_of
from flare.evidence.statements import Receipt, Registration


@dataclass(frozen=True)
class Loss:
    restores: list[Restore]
    registrations: list[LostRegistration]

    def __str__(self) -> str:
        return " ".join(
            f"The service says that it was restored on {_time(restore).astimezone(UTC):%F at %T} "
            f"UTC, and kept the first {restore['size']} entries of its log."
            for restore in self.restores
        )


def explain(
    audit: Audit,
    previous: Trusted | None,
    missing: Mapping[Path, KeptReceipt],
    claimed: Sequence[Restore],
) -> Loss | None:
    """None unless restores account for all of `previous` and `missing` that `audit` lacks."""
    key_events = {event.index for event in audit.service_keys if event.index > 0}
    restores = [restore for restore in claimed if restore["size"] in key_events]
    causes = [_lost_by(Receipt.read(kept.receipt), restores) for kept in missing.values()]
    if previous is not None:
        old = checkpoint_of(previous)
        if old.origin != checkpoint_of(audit).origin:
            return None
        if audit.root_at(min(old.size, checkpoint_of(audit).size)) != old.root:
            causes.append(_cut_by(previous, audit, restores))
    if not causes or None in causes:
        return None
    lost = [_describe(file, kept) for file, kept in missing.items()]
    return Loss([restore for restore in restores if restore in causes], lost)


def _lost_by(receipt: Receipt, restores: list[Restore]) -> Restore | None:
    later = (r for r in restores if r["size"] <= receipt.index and _time(r) >= receipt.time)
    return next(later, None)


def _cut_by(previous: Trusted, audit: Audit, restores: list[Restore]) -> Restore | None:
    """A bare checkpoint has no entries, so it cannot show where the two logs part."""
    if not isinstance(previous, Audit):
        return None
    indices = range(checkpoint_of(previous).size)
    parting = next((i for i in indices if previous.leaf(i) != audit.leaf(i)), None)
    return next((restore for restore in restores if restore["size"] == parting), None)


def _time(restore: Restore) -> datetime:
    return datetime.fromisoformat(restore["time"])


def _describe(file: Path, kept: KeptReceipt) -> LostRegistration:
    statement = Registration.read(kept.registration)
    return {
        "policy_sha256": statement.policy.file,
        "made_by": statement.made_by,
        "time": f"{Receipt.read(kept.receipt).time:%FT%TZ}",
        "receipt_file": str(file),
    }
