import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.core.experiments.evaluation.manifest import read_manifest
from flare.core.experiments.evaluation.runner import Runner
from flare.core.experiments.store import Store, _code_digest
from flare.core.pool.roster import SHIPPED
from flare.errors import FlareError

MANIFEST = """
[[games]]
env = "Acrobot"
episodes = 2
bots = true
copies = ["permute + int8", "prune:1"]
agents = [
    { file = "shipped:acrobot-01", copied = true },
    { file = "acrobot-02.safetensors", name = "[b]two" },
    { file = "acrobot-01.safetensors", name = "stolen", parent = "acrobot-01", kind = "as it is" },
]
"""


def evaluate(folder, *words, manifest=MANIFEST):
    # As Notepad saves it.
    (folder / "m.toml").write_text(manifest, encoding="utf-8-sig", newline="\r\n")
    words = (folder / "m.toml", "--out", folder / "out", "--agents", SHIPPED / "Acrobot-v1", *words)
    return CliRunner().invoke(app, ["evaluate", *map(str, words)], catch_exceptions=False).stdout


def test_counts_every_pair_and_resumes(tmp_path, monkeypatch):
    rows = {row["kind"]: row for row in map(json.loads, evaluate(tmp_path, "--json").splitlines())}
    counts = {kind: (row["pairs"], row["left_out"], row["match"]) for kind, row in rows.items()}
    assert counts == {
        "independent": (4, 0, 0),
        "bots": (15, 0, 0),
        "all copies": (3, 1, 3),
        "as it is": (1, 0, 1),
        "relative": (1, 0, 1),
        "permute + int8": (1, 0, 1),
        "prune:1": (0, 1, 0),
    }
    assert rows["independent"]["wrong_at_most"] == pytest.approx(1 - 0.05**0.25)
    assert rows["independent"]["agents"] == 3
    assert (tmp_path / "out/scores.png").read_bytes().startswith(b"\x89PNG")
    pairs = (tmp_path / "out/pairs.jsonl").read_text()
    assert "lost 40% or more" in pairs

    monkeypatch.setattr(Runner, "_claim", lambda *_: pytest.fail("It was not resumed."))
    table = evaluate(tmp_path)
    assert "0 / 0 / 4" in table
    assert "\\n" not in table
    assert (tmp_path / "out/pairs.jsonl").read_text() == pairs
    assert not list(tmp_path.glob("out/*.1.*"))

    evaluate(tmp_path, manifest=MANIFEST.replace("bots = true", ""))
    assert (tmp_path / "out/pairs.1.jsonl").read_text() == pairs
    assert (tmp_path / "out/pairs.jsonl").read_text() != pairs
    assert (tmp_path / "out/scores.1.png").exists()


def test_pieces_that_other_code_made_are_made_again(tmp_path, monkeypatch):
    source, store = tmp_path / "rule.py", Store(tmp_path / "work")
    monkeypatch.setattr("flare.core.experiments.store._CORE", tmp_path)
    monkeypatch.setattr("flare.core.experiments.store._code_digest", _code_digest.__wrapped__)
    source.write_text("BAR = 1")
    assert store.remember(("pair",), lambda: b"old") == b"old"
    assert store.remember(("pair",), lambda: b"new") == b"old"
    source.write_text("BAR = 2")
    assert store.remember(("pair",), lambda: b"new") == b"new"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[[games]]", "[[games", "not a TOML file"),
        ("bots", "robots", "games.0.robots"),
        ('parent = "acrobot-01"', 'parent = "nobody"', "'nobody' of 'stolen' is not among"),
        ('parent = "acrobot-01"', 'parent = "stolen"', "derives from itself"),
        ('"[b]two"', '"stolen"', "two agents are called 'stolen'"),
        ("acrobot-02", "absent", "absent.safetensors.*--agents"),
        ("prune:1", "blur", "needs image observations"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_work(tmp_path, old, new, cause):
    with pytest.raises(FlareError, match=cause):
        evaluate(tmp_path, manifest=MANIFEST.replace(old, new))
    assert not (tmp_path / "out").exists()


def test_reported_agents_took_no_part_in_tuning():
    def agents(name):
        games = read_manifest(Path(__file__).parents[3] / f"benchmarks/manifests/{name}.toml").games
        return {agent.file for game in games for agent in game.agents}

    assert agents("tuning").isdisjoint(agents("held_out"))
    assert agents("both_methods") < agents("held_out")
