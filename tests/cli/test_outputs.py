"""No command replaces a file in silence, and a suggested command survives a shell."""

import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.cli.outputs import write_output
from flare.core.pool.roster import SHIPPED
from flare.errors import FlareError
from flare.formats.pool import Role, how_to_add
from flare.formats.profile import Profile
from flare.formats.reading import read_option

COMMANDS = [
    ("convert {policy} {out}", "out.onnx"),
    ("attack {policy} int8 --out {out}", "out.safetensors"),
    ("train --from {policy} --algorithm a2c --steps 1 --out {out}", "out.safetensors"),
    ("inspect {policy} --episodes 1 --gif {out}", "out.gif"),
    ("fingerprint {policy} --out {out}", "out.kit"),
]
each_command = pytest.mark.parametrize(("command", "name"), COMMANDS)


@pytest.fixture
def policy(tmp_path):
    return shutil.copy(SHIPPED / "CartPole-v1" / "cartpole-02.safetensors", tmp_path / "policy")


def flare(command, **paths):
    words = [word.format(**paths) for word in command.split()]
    result = CliRunner().invoke(app, [*words, "--env", "CartPole"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@each_command
def test_an_existing_file_is_refused_before_the_work(command, name, policy, tmp_path, monkeypatch):
    (out := tmp_path / name).write_bytes(b"mine")
    monkeypatch.delattr("flare.core.envs.games.Games.step")
    with pytest.raises(FlareError, match="add --overwrite"):
        flare(command, policy=policy, out=out)
    assert out.read_bytes() == b"mine"
    assert set(tmp_path.iterdir()) == {policy, out}


@each_command
def test_overwrite_replaces_it_but_keeps_an_earlier_kit(command, name, policy, tmp_path):
    (out := tmp_path / name).write_bytes(b"mine")
    flare(f"{command} --overwrite", policy=policy, out=out)
    assert out.read_bytes() != b"mine"
    kept = [path.read_bytes() for path in tmp_path.glob("out.1.*")]
    assert kept == ([b"mine"] if name == "out.kit" else [])


@each_command
def test_an_input_is_never_an_output(command, name, policy, tmp_path):
    out, before = policy.rename(tmp_path / name), (tmp_path / name).read_bytes()
    policy.symlink_to(out)
    with pytest.raises(FlareError, match="also an input"):
        flare(f"{command} --overwrite", policy=policy, out=out)
    assert out.read_bytes() == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    for data in b"first", b"second", b"third":
        write_output(tmp_path / "a.gif", data, overwrite=False)
    found = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert found == {"a.1.gif": b"first", "a.2.gif": b"second", "a.gif": b"third"}


def suggested(text):
    return [shlex.split(command) for command in re.findall("`(.*?)`", text)]


def test_a_kits_path_is_quoted_in_the_next_command(policy, tmp_path):
    out = tmp_path / "Ann's kits" / "$HOME; a.kit"
    printed = flare("fingerprint {policy} --out {out}", policy=policy, out=out)
    assert suggested(printed) == [["flare", "registrations", "add", str(out)]]
    assert out.parent.stat().st_mode & 0o077 == 0


def test_environments_and_readings_are_quoted():
    for words in suggested(how_to_add(Profile(env="Ann's $game"), 2, Role.CONTROL))[:3]:
        assert words[words.index("--env") + 1] == "Ann's $game"
    option = read_option({"head": "it's", "scale": "255"})
    assert shlex.split(option) == ["--read", "head=it's scale=255"]
