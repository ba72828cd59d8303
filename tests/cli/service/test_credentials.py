"""No secret is an argument, and no error quotes one."""

import pytest
from typer.testing import CliRunner

from flare.cli.commands import TARGETS, load_command
from flare.cli.main import app
from flare.cli.service.credentials import read_headers, read_invitation
from flare.errors import FlareError
from tests.app.harness import ENV
from tests.cli.service.test_commands import flare, refusal

SECRET = "hunter2"
REMOTE = "suspects", "add-remote", "http://127.0.0.1/never-called", "--env", ENV


def option_names(command):
    for parameter in command.params:
        yield from parameter.opts
    for inner in getattr(command, "commands", {}).values():
        yield from option_names(inner)


def test_no_command_takes_a_secret_as_an_argument():
    names = {name for command in TARGETS for name in option_names(load_command(command))}
    assert "--api-key-file" in names
    assert not names & {"--api-key", "--token", "--header", "--password", "--secret", "link"}


def test_key_file_comes_before_the_variable(service, owner, admin, tmp_path):
    (tmp_path / "key").write_text(f"{admin.key.secret}\n")
    words = "keys", "list", "--api-key-file", tmp_path / "key"
    assert owner.id in flare(*words, service=service, party=owner)


def test_token_and_headers_come_from_files_or_a_variable(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("one\n")
    (tmp_path / "headers").write_text("X-Key: a:b\n\nX-Team:c\r\n")
    monkeypatch.setenv("THEIR_TOKEN", "two")
    assert read_headers(
        token_file=tmp_path / "token", token_env=None, header_file=tmp_path / "headers"
    ) == {"Authorization": "Bearer one", "X-Key": "a:b", "X-Team": "c"}
    assert read_headers(token_file=None, token_env="THEIR_TOKEN", header_file=None) == {
        "Authorization": "Bearer two"
    }
    assert read_invitation(tmp_path / "token") == "one"


@pytest.mark.parametrize(
    ("words", "content", "cause"),
    [
        (("jobs", "list", "--api-key-file", SECRET), "", "--api-key-file names: No such file"),
        (("jobs", "list", "--api-key-file", "file"), "\n", "is empty"),
        (("jobs", "list", "--api-key-file", "file"), f"{SECRET}\nmore", "character"),
        ((*REMOTE, "--token-env", SECRET), "", "exported variable"),
        ((*REMOTE, "--token-env", "A", "--token-file", "file"), SECRET, "not both"),
        ((*REMOTE, "--token-file", "file"), f"{SECRET}\nmore", "one line"),
        ((*REMOTE, "--header-file", "file"), SECRET, "Name: value"),
        ((*REMOTE, "--header-file", "file"), f"Basic {SECRET}:more", "a name of"),
        (("cases", "join", SECRET), "", "standard input"),
        (("cases", "join"), "", "standard input"),
    ],
)
def test_error_quotes_no_secret(service, owner, tmp_path, monkeypatch, words, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text(content)
    with pytest.raises(FlareError, match=cause) as caught:
        flare(*words, service=service, party=owner)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("words", [["--api-key", SECRET], [f"--api-key={SECRET}"]])
def test_key_given_as_an_option_is_not_quoted(words):
    result = CliRunner().invoke(app, ["jobs", "list", *words])
    assert (result.exit_code, SECRET in result.output) == (2, False)


def test_wrong_key_exits_2(service, monkeypatch):
    monkeypatch.setenv("FLARE_API_KEY", SECRET)
    said = refusal("jobs", "list", "--server", service.url)
    assert ("API key" in said, SECRET in said) == (True, False)
