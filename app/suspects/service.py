from sqlalchemy import select

from flare.app.blobs import Blobs
from flare.app.database import Db
from flare.app.outbound.addresses import AddressError
from flare.app.outbound.connections import Outbound
from flare.app.policies.tables import PolicyRow
from flare.app.records import new_id
from flare.app.suspects.schemas import Credentials, RemoteIn
from flare.app.suspects.tables import SuspectRow
from flare.app.uploads.schemas import Upload
from flare.app.uploads.tables import FileColumns
from flare.errors import PolicyMismatchError
from flare.formats.profile import Profile

_MAX_ADDRESS = 2048


def add_suspect(db: Db, blobs: Blobs, upload: Upload, *, account_id: str) -> SuspectRow:
    return _add(db, account_id, identity=upload.description.digest, **upload.keep(blobs))


def checked_address(outbound: Outbound, wanted: RemoteIn) -> str:
    """The endpoint's one spelling. Evidence names it, so it may hold no secret."""
    url = outbound.check(wanted.endpoint.url)
    if url.query:
        raise AddressError("The address must have no query. Give keys as `credentials`.")
    address = str(url.copy_with(query=None, fragment=None)).rstrip("/")
    if len(address) > _MAX_ADDRESS:
        raise AddressError(f"The address is over {_MAX_ADDRESS:,} characters long.")
    if wanted.endpoint.protocol == "oip" and not address.endswith("/v2/models/infer"):
        return address.removesuffix("/infer")
    return address


def add_remote(
    db: Db, blobs: Blobs, wanted: RemoteIn, profile: Profile, *, address: str, account_id: str
) -> SuspectRow:
    """Nothing is sent to the agent until a verification."""
    endpoint = wanted.endpoint
    if endpoint.protocol == "oip":
        endpoint = endpoint.model_copy(update={"url": address})
    suspect = _add(
        db,
        account_id,
        name=wanted.name,
        profile=profile.model_dump(mode="json"),
        identity=address,
        endpoint=endpoint.model_dump(mode="json"),
    )
    if wanted.credentials:
        content = Credentials(headers=wanted.credentials).model_dump_json().encode()
        suspect.credentials_sha256 = blobs.keep_bytes(content)
    return suspect


def as_suspect(db: Db, policy: PolicyRow) -> SuspectRow:
    """A registered policy, as a suspect that its own owner supplied."""
    if earlier := db.scalar(select(SuspectRow).filter_by(policy_id=policy.id)):
        return earlier
    file = {column: getattr(policy, column) for column in FileColumns.__annotations__}
    return _add(db, policy.account_id, identity=policy.digest, policy_id=policy.id, **file)


def require_same_profile(policy: PolicyRow, other: PolicyRow | SuspectRow) -> None:
    ours, theirs = (Profile.model_validate(row.profile) for row in (policy, other))
    if ours != theirs:
        raise PolicyMismatchError(
            f"The fingerprint set is for {ours}, but {other.name} was added for {theirs}. "
            "Add it again under the set's profile."
        )


def _add(db: Db, account_id: str, **columns: object) -> SuspectRow:
    suspect = SuspectRow(id=new_id("sus"), created_at=db.now, account_id=account_id, **columns)
    db.add(suspect)
    db.flush()
    return suspect
