from app.blobs import Blobs
from app.database import Db
from app.records import new_id
from app.suspects.tables import Suspect
from app.uploads.schemas import Upload


def add_suspect(db: Db, blobs: Blobs, upload: Upload, *, account_id: str) -> Suspect:
    suspect = Suspect(
        id=new_id("sus"), created_at=db.now, account_id=account_id, **upload.keep(blobs)
    )
    db.add(suspect)
    return suspect
