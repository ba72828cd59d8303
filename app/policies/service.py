from flare.app.blobs import Blobs
from flare.app.database import Db
from flare.app.errors import ConflictError
from flare.app.holds import require_not_held
from flare.app.jobs.service import require_success, submit
from flare.app.jobs.tables import JobKind
from flare.app.policies.tables import PolicyRow
from flare.app.records import get_owned, new_id
from flare.app.uploads.schemas import Upload
from flare.formats.profile import Profile
from flare.formats.results import PlayCheck


def add_policy(db: Db, blobs: Blobs, upload: Upload, *, account_id: str) -> PolicyRow:
    """Store the policy and queue its play check."""
    policy_id = new_id("pol")
    job = submit(db, JobKind.PLAY_CHECK, account_id=account_id, subject_id=policy_id)
    policy = PolicyRow(
        id=policy_id, created_at=db.now, account_id=account_id, job=job, **upload.keep(blobs)
    )
    db.add(policy)
    return policy


def require_present(policy: PolicyRow) -> None:
    if policy.erased_at:
        raise ConflictError(f"The policy {policy.id} has been erased, with its fingerprint sets.")
    require_not_held(policy)


def get_playing_policy(db: Db, policy_id: str, *, account_id: str) -> PolicyRow:
    """Raise ConflictError unless the policy has passed its play check, or has no simulator."""
    policy = get_owned(db, PolicyRow, policy_id, account_id=account_id)
    require_present(policy)
    require_success(policy.job, subject=f"The policy {policy.id}", remedy="Upload it again.")
    if policy.play and not (play := PlayCheck.model_validate(policy.play)).can_play:
        raise ConflictError(
            f"{policy.name} cannot play {Profile.model_validate(policy.profile)}: its mean return "
            f"is {play.mean_return:g}, a random player's is {play.random_return:g}, and it needs "
            f"over {play.needed_return:.1f}. Check that it was trained under this profile."
        )
    return policy


def require_simulator(policy: PolicyRow, purpose: str) -> None:
    if Profile.model_validate(policy.profile).recording:
        raise ConflictError(
            f"{purpose} needs a simulator, and {policy.name} has only recorded observations. "
            "Upload it under an `env`, if the service has its environment."
        )
