"""Opening the commitment to a set that its owner made. A job then inspects the set itself."""

from sqlalchemy import select

from flare.app.blobs import Blobs
from flare.app.database import Db
from flare.app.errors import ConflictError
from flare.app.fingerprints.service import new_set
from flare.app.fingerprints.tables import RegistrationRow, SetRow
from flare.app.http.problems import Problem
from flare.app.jobs.tables import JobKind, JobState
from flare.app.policies.service import get_playing_policy
from flare.app.policies.tables import PolicyRow
from flare.app.records import get_owned
from flare.core.fingerprint.revealed_sets import FalseClaimError
from flare.evidence.commitment import verify_opening
from flare.evidence.errors import CommitmentError
from flare.evidence.kit import Kit
from flare.evidence.statements import Registration
from flare.formats.profile import Profile
from flare.formats.reading import read_option
from flare.formats.results import Method


def reveal(
    db: Db, blobs: Blobs, registration_id: str, kit: Kit, *, policy_id: str, account_id: str
) -> SetRow:
    """Of the kit, only the opening and the set are used. The rest is read from the registration."""
    registration = get_owned(db, RegistrationRow, registration_id, account_id=account_id)
    signed = registration.statement
    if signed.made_by != "owner":
        raise ConflictError(f"The service made the set of {registration.id}, and holds it.")
    verify_opening(
        signed.commitment,
        kit.opening,
        fingerprint_set=kit.fingerprint_set,
        service=signed.service,
        owner=signed.owner,
    )
    policy = get_playing_policy(db, policy_id, account_id=account_id)
    _require_registered(policy, signed)
    _require_first_judgement(db, registration.id)
    fingerprints = new_set(db, JobKind.REVEAL, policy, Method(signed.method))
    fingerprints.made_by, fingerprints.registration_id = "owner", registration.id
    fingerprints.key_sha256, fingerprints.opening_sha256, fingerprints.revealed_sha256 = (
        blobs.keep_bytes(secret)
        for secret in (kit.opening.secret_key, kit.opening.to_bytes(), kit.fingerprint_set)
    )
    fingerprints.size_bytes = len(kit.fingerprint_set)
    db.add(fingerprints)
    return fingerprints


def _require_registered(policy: PolicyRow, signed: Registration) -> None:
    if policy.file_sha256 != signed.policy.file:
        raise CommitmentError(
            f"{policy.name} is not the file that was registered, whose SHA-256 is "
            f"{signed.policy.file}. Upload that file, byte for byte."
        )
    if Profile.model_validate(policy.profile) != Profile.model_validate(signed.profile):
        raise CommitmentError(f"{policy.name} was uploaded under another profile than registered.")
    if signed.policy.weights not in (None, policy.digest):
        raise CommitmentError(f"The registration names other weights than those of {policy.name}.")
    if signed.policy.reading != policy.digests.reading:
        raise CommitmentError(
            f"{policy.name} was read otherwise than registered. Upload it again with "
            f"{read_option(signed.policy.reading or {})}."
        )


def _require_first_judgement(db: Db, registration_id: str) -> None:
    """An inspection draws states by chance, so an accuser must not be able to try until it fits."""
    false_claim = Problem.of(FalseClaimError()).type
    for earlier in db.scalars(select(SetRow).filter_by(registration_id=registration_id)):
        job = earlier.job
        if job.state not in (JobState.FAILED, JobState.CANCELLED):
            raise ConflictError(f"{registration_id} has been revealed, as {earlier.id}.")
        if job.error and job.error["type"] == false_claim:
            raise FalseClaimError(job.error["detail"])
