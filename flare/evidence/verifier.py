"""The offline check of a bundle. It stops at the first check that fails."""

from collections.abc import Callable, Sequence
from datetime import datetime

from cryptography.x509 import Certificate

from flare.evidence.audit import Audit, Trusted, checkpoint_of
from flare.evidence.bundle import Bundle
from flare.evidence.checkpoint import ConsistencyProof, parse_checkpoint, verify_extension
from flare.evidence.entries import entry_for
from flare.evidence.errors import BindingError, EvidenceError, KeyUseError, TimestampError
from flare.evidence.history import verify_history, vouches_for
from flare.evidence.key_history import OwnerKeys, ServiceKeys
from flare.evidence.keys import PublicKey, key_id
from flare.evidence.records import format_time
from flare.evidence.registration import verify_receipt, verify_registration
from flare.evidence.report import BundleReport, Check, CheckOutcome, Established
from flare.evidence.statements import Acceptance, KeyEvent, Manifest, Verdict
from flare.evidence.timestamps import check_stamp_subject, verify_stamp


def verify_bundle(
    data: bytes,
    key: PublicKey,
    *,
    trusted: Trusted | None = None,
    proof: ConsistencyProof | None = None,
    tsa_roots: Sequence[Certificate] | None = None,
) -> BundleReport:
    """Check a bundle's bytes against one of the service's keys. A bad bundle raises nothing.

    `trusted` is an audit or a checkpoint that the reader obtained for themselves. `proof` joins
    it to the bundle's checkpoint where nothing else does.
    """
    run = _Run(data, key, trusted, proof, tsa_roots)
    checks, failed = [], False
    for number, (name, step) in enumerate(_CHECKS.items(), start=1):
        outcome, detail = CheckOutcome.NOT_REACHED, ""
        if not failed:
            try:
                outcome, detail = step(run)
            except EvidenceError as error:
                outcome, detail, failed = CheckOutcome.FAILED, str(error), True
        checks.append(Check(number=number, name=name, outcome=outcome, detail=detail))
    return BundleReport(checks=tuple(checks), established=None if failed else run.established())


_Result = tuple[CheckOutcome, str]


class _Run:
    """The checks in order. Each keeps what it has established for those that follow."""

    def __init__(
        self,
        data: bytes,
        key: PublicKey,
        trusted: Trusted | None,
        proof: ConsistencyProof | None,
        tsa_roots: Sequence[Certificate] | None,
    ) -> None:
        self.data, self.key = data, key
        self.trusted, self.proof, self.tsa_roots = trusted, proof, tsa_roots
        self.stamped: dict[str, datetime] = {}

    # 1. Strict JSON, with every field and no other.
    def check_format(self) -> _Result:
        self.bundle = Bundle.from_bytes(self.data)
        self.contents = self.bundle.contents
        return CheckOutcome.PASSED, self.bundle.format

    # 2. The service's keys form a chain, and the reader's key belongs to it.
    def check_service_keys(self) -> _Result:
        self.service_keys = keys = ServiceKeys(self.contents.service_keys)
        if key_id(self.key) not in keys.lives:
            size = parse_checkpoint(self.contents.checkpoint).size
            if not vouches_for(self.trusted, self.key, size=size):
                raise KeyUseError(
                    f"Key {key_id(self.key)} is not among this bundle's service keys. If the "
                    "service rotated its key later, add a recent audit or get the bundle again."
                )
        return CheckOutcome.PASSED, f"The service is {keys.service}."

    # 3. The service signed the log's head, or the proofs could lead to any root.
    def check_checkpoint(self) -> _Result:
        self.head = parse_checkpoint(self.contents.checkpoint)
        self.service_keys.verify_checkpoint(self.head)
        return CheckOutcome.PASSED, f"The service signed a log of {self.head.size} entries."

    # 4. Each of the owner's key events was signed by whoever had to sign it.
    def check_owner_keys(self) -> _Result:
        events = self.contents.owner_keys
        owner = KeyEvent.read(events[0].envelope).owner if events else None
        if owner is None:
            raise KeyUseError("The bundle shows no key of the owner.")
        self.owner_keys = OwnerKeys(events, owner=owner, service_keys=self.service_keys)
        return CheckOutcome.PASSED, f"The owner is {owner}."

    # 5. The owner signed the registration, with a key that was good at its place in the log.
    def check_registration(self) -> _Result:
        self.registration = verify_registration(self.contents.registration, self.owner_keys)
        return (
            CheckOutcome.PASSED,
            f"The owner registered the policy {self.registration.policy.file}.",
        )

    # 6. The service countersigned it, in a log that the bundle's log extends.
    def check_receipt(self) -> _Result:
        logged, receipt = self.contents.registration, self.contents.receipt
        key = self.service_keys.key_at(logged.index)
        self.receipt = verify_receipt(receipt.envelope, logged.envelope, key)
        if self.receipt.index != logged.index:
            raise BindingError("The receipt gives the registration another place in the log.")
        verify_extension(parse_checkpoint(self.receipt.checkpoint), self.head, receipt.proof)
        return CheckOutcome.PASSED, f"The service dates it {format_time(self.receipt.time)}."

    # 7. The service later accepted one suspect against that registration.
    def check_acceptance(self) -> _Result:
        logged = self.contents.acceptance
        self.acceptance = accepted = self.service_keys.verify_statement(
            Acceptance, logged.envelope, index=logged.index
        )
        if accepted.registration != self.receipt.registration:
            raise BindingError("The acceptance is for another registration.")
        if accepted.receipt != self.contents.receipt.envelope.digest():
            raise BindingError("The acceptance names another receipt.")
        if logged.index <= self.receipt.index:
            raise BindingError("The acceptance was logged before the registration.")
        return CheckOutcome.PASSED, f"The suspect was supplied by {accepted.suspect.supplied_by}."

    # 8. The verdict answers that acceptance.
    def check_verdict(self) -> _Result:
        logged, accepted = self.contents.verdict, self.contents.acceptance
        self.verdict = self.service_keys.verify_statement(
            Verdict, logged.envelope, index=logged.index
        )
        if self.verdict.acceptance != accepted.envelope.digest():
            raise BindingError("The verdict is for another acceptance.")
        if logged.index <= accepted.index:
            raise BindingError("The verdict was logged before the acceptance.")
        return (
            CheckOutcome.PASSED,
            f"The service signed the verdict, by the rule {self.verdict.rule}.",
        )

    # 9. Every statement is in the log, at the place that the checks above relied on.
    def check_inclusion(self) -> _Result:
        entries, head = self.contents.entries(), self.head
        for item in entries:
            item.verify(head)
        return CheckOutcome.PASSED, f"All {len(entries)} statements are in the log."

    # 10. An authority that the reader trusts dated the registration.
    def check_timestamps(self) -> _Result:
        stamps = self.contents.timestamps
        for name, stamp, logged in (
            ("registration", stamps.registration, self.contents.registration),
            ("verdict", stamps.verdict, self.contents.verdict),
        ):
            if stamp is not None and self.tsa_roots is None:
                check_stamp_subject(stamp, logged.envelope.to_bytes())
            elif stamp is not None and self.tsa_roots is not None:
                self.stamped[name] = verify_stamp(stamp, logged.envelope.to_bytes(), self.tsa_roots)
        if self.tsa_roots is None:
            return CheckOutcome.SKIPPED, "No authority's root was given."
        if "registration" not in self.stamped:
            raise TimestampError("A root was given, but the registration has no time-stamp.")
        dated = (f"the {name} {format_time(time)}" for name, time in self.stamped.items())
        return CheckOutcome.PASSED, f"The authority dates {' and '.join(dated)}."

    # 11. The log is the one that the reader has seen.
    def check_history(self) -> _Result:
        if self.trusted is None:
            return CheckOutcome.SKIPPED, "No checkpoint was given."
        verify_history(self.contents, self.trusted, self.proof)
        seen = checkpoint_of(self.trusted)
        if seen.size <= self.head.size:  # Another signer would mean a hidden rotation.
            self.service_keys.verify_checkpoint(seen)
        return CheckOutcome.PASSED, f"The log agrees with your checkpoint of {seen.size} entries."

    # 12. Nothing else was touched: a key event or a stamp left out, a signature line added.
    def check_manifest(self) -> _Result:
        manifest = self.service_keys.verify_statement(
            Manifest, self.bundle.manifest, index=self.head.size
        )
        if manifest.contents != self.contents.digest():
            raise BindingError("The bundle's contents are not the ones that the service signed.")
        return CheckOutcome.PASSED, "The service signed the whole bundle."

    def established(self) -> Established:
        seen = 0 if self.trusted is None else checkpoint_of(self.trusted).size
        return Established(
            registration=self.registration,
            acceptance=self.acceptance,
            verdict=self.verdict,
            registered_at=self.stamped.get("registration", self.receipt.time),
            time_rests_on="authority" if self.stamped else "service",
            history_rests_on="checkpoint" if seen > self.contents.verdict.index else "service",
            notes=(self._time_note(), self._history_note(seen), *self._revocation_notes()),
        )

    def _time_note(self) -> str:
        if not self.stamped:
            return "Time rests on the service's word."
        if self.stamped["registration"] > self.acceptance.time:
            return (
                "Time rests on the time-stamp authority, but its stamp is later than the "
                "acceptance. That the registration came first rests on the log's order."
            )
        return "The registration's time rests on the time-stamp authority."

    def _history_note(self, seen: int) -> str:
        if seen > self.contents.verdict.index:
            return "History rests on your checkpoint."
        if seen > self.receipt.index:
            return "Your checkpoint covers the registration; the verdict rests on the service."
        return "History rests on the service's word."

    def _revocation_notes(self) -> list[str]:
        entries = [entry_for(item.envelope) for item in self.contents.entries()]
        if isinstance(self.trusted, Audit):
            entries += [kept.entry for kept in self.trusted.key_entries]
        revoked = {key for entry in entries if entry.kind.endswith("revoked") for key in entry.keys}
        notes = {
            self.registration.key: "The owner's key was revoked after the registration.",
            key_id(self.key): "The service key that you gave was revoked. Get the current one.",
        }
        return [note for key, note in notes.items() if key in revoked]


_CHECKS: dict[str, Callable[[_Run], _Result]] = {
    "format": _Run.check_format,
    "service-keys": _Run.check_service_keys,
    "checkpoint": _Run.check_checkpoint,
    "owner-keys": _Run.check_owner_keys,
    "registration": _Run.check_registration,
    "receipt": _Run.check_receipt,
    "acceptance": _Run.check_acceptance,
    "verdict": _Run.check_verdict,
    "inclusion": _Run.check_inclusion,
    "timestamps": _Run.check_timestamps,
    "history": _Run.check_history,
    "manifest": _Run.check_manifest,
}
