"""Filling an empty installation from a backup."""

import os
import shutil
import tempfile
from pathlib import Path

from obstore.store import LocalStore
from pydantic import ValidationError
from sqlalchemy import delete, select

from flare.app.database import Database, Db, known_revisions
from flare.app.encryption.service import open_ring
from flare.app.jobs import leases
from flare.app.jobs.tables import JobKind, JobState
from flare.app.maintenance.backup import MANIFEST, Manifest, file_sha256
from flare.app.maintenance.copying import copy_blobs, copy_rows
from flare.app.resources import naming_the_database, open_database
from flare.app.sealing import load_key_ring
from flare.app.settings import SELF_CONTAINED, Settings, load_settings
from flare.app.stores import open_store, paths_in
from flare.app.tables import Head, Job
from flare.errors import FlareError
from flare.evidence.files import create_secret_file


def restore_backup(folder: Path, settings: Settings, *, key: Path | None = None) -> Manifest:
    """The rows come last, in one transaction, so one that is cut short can be run again.

    `key` is copied to where the settings look for the encryption key.
    """
    manifest, key = _read_manifest(folder), key or settings.key_ring_file
    if not key.exists():
        raise FlareError(
            f"There is no encryption key at {key}. A backup does not hold it: give the service's "
            "own with --key."
        )
    saved = load_settings(folder, **SELF_CONTAINED)
    saved_blobs = LocalStore(saved.blob_folder, mkdir=True)
    paths = list(paths_in(saved_blobs))
    if file_sha256(saved.database_file) != manifest.database_sha256:
        raise FlareError(f"{saved.database_file} was changed or damaged since the backup.")
    if len(paths) < manifest.blobs:
        raise FlareError(f"{folder} holds only {len(paths)} of its {manifest.blobs} blobs.")
    with (
        naming_the_database(settings),
        open_database(settings) as target,
        tempfile.TemporaryDirectory(dir=settings.data) as workplace,
    ):
        _require_empty(target, settings)
        copy = load_settings(Path(workplace), **SELF_CONTAINED | {"encryption_key_file": key})
        shutil.copyfile(saved.database_file, copy.database_file)
        with open_database(copy) as source:
            _prepare(source, copy, manifest)
            _install_key(key, settings.key_ring_file)
            copy_blobs(saved_blobs, open_store(settings), paths)
            os.sync()
            target.migrate()
            with target.writing() as db, source.reading() as rows:
                _require_no_log(db, settings)
                copy_rows(rows, db)
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError) as error:
        raise FlareError(
            f"{folder} is not a finished backup: its {MANIFEST} is missing or unreadable."
        ) from error


def _require_empty(target: Database, settings: Settings) -> None:
    if target.revision() is not None:
        with target.reading() as db:
            _require_no_log(db, settings)


def _require_no_log(db: Db, settings: Settings) -> None:
    if db.scalar(select(Head.size)) is not None:
        raise FlareError(
            f"There is a service in {settings.database_name} already. Restore into an empty one, "
            "in place of `flare migrate`."
        )


def _prepare(source: Database, copy: Settings, manifest: Manifest) -> None:
    """Bring the copy up to date, check the key on it, and free the jobs that were under way."""
    if source.revision() not in known_revisions():
        raise FlareError(f"The backup is from a later version, {manifest.software}. Upgrade.")
    source.migrate()
    with source.writing() as db:
        open_ring(db, copy)
        db.execute(delete(Job).filter_by(kind=JobKind.READ_UPLOAD))
        for row in db.execute(select(Job.id, Job.attempt).filter_by(state=JobState.RUNNING)).all():
            leases.release(db, leases.Lease(*row))


def _install_key(key: Path, place: Path) -> None:
    ring = load_key_ring(key)
    if not place.exists():
        create_secret_file(place, ring.to_text().encode())
    elif load_key_ring(place) != ring:
        raise FlareError(f"{place} holds another encryption key. Move it away first.")
