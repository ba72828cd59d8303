"""Data folders that are copied, moved, put back or mistaken for one another."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from flare.app.errors import DamagedError
from flare.app.maintenance.backup import file_sha256
from flare.app.settings import load_settings
from flare.app.signing.service import rotate_service_key
from flare.app.startup import open_resources
from flare.cli.main import app
from flare.errors import FlareError
from tests.app.maintenance.frozen import unpack_installation
from tests.app.maintenance.test_custody import create_admin
from tests.cli.service.test_commands import flare


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sync", lambda: None)
    monkeypatch.setenv("FLARE_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def data(tmp_path):
    create_admin(tmp_path / "data")
    return tmp_path / "data"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def sign(data):
    words = ["service-keys", "rotate", "--data", str(data)]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stderr


def test_copy_says_so_and_never_changes_the_originals_key_or_watermark(data, state, tmp_path):
    copy, before = shutil.copytree(data, tmp_path / "copy"), contents(state)
    assert f"is a copy of {data}" in sign(copy)
    flare("encryption", "rotate", "--data", copy)
    flare("encryption", "drop", "--yes", "--data", copy)
    assert contents(state).items() > before.items()
    assert (sign(data), sign(copy)) == ("", "")


def test_moved_folder_and_a_link_to_it_are_no_copies(data, state, tmp_path):
    moved = data.rename(tmp_path / "moved")
    (tmp_path / "link").symlink_to(moved)
    assert (sign(moved), sign(tmp_path / "link")) == ("", "")
    assert len(contents(state / "keys")) == 1
    assert f"is a copy of {moved}" in sign(shutil.copytree(moved, data))


def test_copy_that_fell_behind_is_recovered_without_touching_the_original(data, state, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    sign(data)
    before = contents(state)
    with pytest.raises(DamagedError, match="flare recover"):
        sign(copy)
    assert "API keys revoked: 1" in flare("recover", "--data", copy)
    assert contents(state).items() > before.items()
    assert (sign(data), sign(copy)) == ("", "")


def test_copy_with_an_id_of_its_own_is_a_rollback_in_the_originals_place(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    flare("doctor", "--data", copy)
    sign(data)
    shutil.rmtree(data)
    with pytest.raises(DamagedError, match="back in time"):
        sign(copy.rename(data))
    flare("recover", "--data", data)
    sign(data)


def test_key_file_that_two_folders_share_is_not_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("FLARE_ENCRYPTION_KEY_FILE", str(file := tmp_path / "shared.key"))
    create_admin(tmp_path / "data")
    copy, key = shutil.copytree(tmp_path / "data", tmp_path / "copy"), file.read_bytes()
    for words in ["rotate"], ["drop", "--yes"]:
        with pytest.raises(FlareError, match="also the key of"):
            flare("encryption", *words, "--data", copy)
    monkeypatch.setenv("FLARE_ENCRYPTION_KEY_FILE", str(shutil.copy(file, tmp_path / "own.key")))
    flare("encryption", "rotate", "--data", copy)
    assert file.read_bytes() == key


def test_copy_that_would_share_a_bucket_is_refused(data, tmp_path):
    names = {"s3_bucket": "flare", "s3_access_key": "a", "s3_secret_key": "b"}
    copy = shutil.copytree(data, tmp_path / "copy")
    settings = load_settings(copy, s3_endpoint="http://127.0.0.1:9", **names)
    with pytest.raises(FlareError, match="another bucket"), open_resources(settings):
        pass


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("part", ["folder", "database"])
def test_first_releases_state_is_refused_where_the_service_went_on(tmp_path, part, is_moved):
    data, earlier = (unpack_installation(tmp_path / name).data for name in ("live", "kept"))
    flare("encryption", "move", "--data", data)
    if is_moved:
        data = data.rename(tmp_path / "moved")
    sign(data)
    if part == "folder":
        shutil.rmtree(data)
        earlier.rename(data)
    else:
        shutil.copy(earlier / "flare.sqlite3", data)
    with pytest.raises(DamagedError, match="back in time"):
        sign(data)
    flare("recover", "--data", data)
    sign(data)


def test_first_releases_folder_opens_at_every_new_path(tmp_path):
    first, second, third = (unpack_installation(tmp_path / name).data for name in "abc")
    for data in first, second:
        flare("encryption", "move", "--data", data)
        flare("encryption", "rotate", "--data", data)
        sign(data)
    shutil.rmtree(second)
    assert (sign(third), sign(first)) == ("", "")


def test_source_of_a_move_stops_signing_and_is_moved_only_once(data, tmp_path):
    saved, new = tmp_path / "saved", tmp_path / "new"
    flare("backup", saved, "--data", data)
    with open_resources(load_settings(data)) as running:
        flare("restore", saved, "--unchanged", "--data", new)
        with pytest.raises(DamagedError, match="moved to"), running.database.writing() as db:
            rotate_service_key(db, running.ring)
    with pytest.raises(DamagedError, match=f"moved to {new}.*flare recover"):
        create_admin(data)
    with pytest.raises(FlareError, match=r"already moved.*leave out --unchanged"):
        flare("restore", saved, "--unchanged", "--data", tmp_path / "again")
    assert "API keys revoked: 1" in flare("restore", saved, "--data", tmp_path / "again")
    sign(new)
    assert "API keys revoked: 1" in flare("recover", "--data", data)
    sign(data)


def test_first_releases_backup_is_no_data_folder_and_is_moved_only_once(tmp_path):
    old, saved = unpack_installation(tmp_path / "old"), tmp_path / "saved"
    released = (old.data / "flare.sqlite3").read_bytes()
    flare("backup", saved, "--data", old.data)
    (saved / "flare.sqlite3").write_bytes(released)
    manifest = json.loads((saved / "backup.json").read_text())
    manifest["database_sha256"] = file_sha256(saved / "flare.sqlite3")
    (saved / "backup.json").write_text(json.dumps(manifest))
    with pytest.raises(FlareError, match="This is a backup"):
        flare("doctor", "--data", saved)
    move = "restore", saved, "--unchanged", "--key", old.key_file, "--data"
    flare(*move, tmp_path / "new")
    with pytest.raises(FlareError, match="already moved"):
        flare(*move, tmp_path / "again")


@pytest.mark.parametrize("options", [[], ["--unchanged"]])
def test_backup_restores_into_the_place_of_its_source(data, tmp_path, options):
    flare("backup", tmp_path / "saved", "--data", data)
    shutil.rmtree(data)
    flare("restore", tmp_path / "saved", *options, "--data", data)
    assert sign(data) == ""


@pytest.mark.parametrize(
    "words", ["doctor", "keys list", "migrate", "recover --force", "restore {}", "serve --port 0"]
)
def test_backup_is_never_opened_as_a_data_folder(data, tmp_path, monkeypatch, words):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("flare.app.logs.configure_logs", lambda: None)
    flare("backup", saved := tmp_path / "saved", "--data", data)
    before = contents(saved)
    with pytest.raises(FlareError, match=r"This is a backup\. Run `flare restore`"):
        flare(*(word.format(saved) for word in words.split()), "--data", saved)
    assert contents(saved) == before


def test_backup_inside_the_data_folder_is_refused(data, tmp_path):
    (tmp_path / "link").symlink_to(data)
    for folder in data / "saved", tmp_path / "link" / "blobs" / "saved":
        with pytest.raises(FlareError, match="inside the data folder"):
            flare("backup", folder, "--data", data)
        assert not folder.exists()


def test_git_is_told_to_ignore_only_a_folder_that_is_all_the_services(data, tmp_path):
    (tmp_path / "checkout" / ".git").mkdir(parents=True)
    create_admin(tmp_path / "checkout")
    assert not (tmp_path / "checkout" / ".gitignore").exists()
    assert (data / ".gitignore").read_text() == "*\n"
