import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.core.device import pick_device
from flare.core.envs.catalog import resolve_profile
from flare.core.experiments.evaluation import evaders
from flare.core.experiments.evaluation.bots import Constant
from flare.core.experiments.evaluation.counts import PairResult
from flare.core.experiments.evaluation.manifest import read_manifest
from flare.core.experiments.store import Store, _code_digest
from flare.core.policies.loading import load_network, read_policy
from flare.core.policies.native import write_native
from flare.core.policies.onnx_writer import write_onnx
from flare.core.pool.roster import SHIPPED
from flare.errors import FlareError
from flare.formats.doubts import Doubt
from flare.formats.results import Verdict
from scripts.write_measured import rates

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
    every = list(map(json.loads, evaluate(tmp_path, "--json").splitlines()))
    assert {row["kind"] for row in every if row["weights"]} == {r["kind"] for r in every} - {"bots"}
    rows = {row["kind"]: row for row in every if not row["weights"]}
    counts = {kind: (row["pairs"], row["left_out"], row["match"]) for kind, row in rows.items()}
    assert counts == {
        "independent": (4, 0, 0),
        "other stranger": (4, 0, 0),
        "other stranger that plays": (4, 0, 0),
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

    assert max(piece.stat().st_size for piece in tmp_path.glob("out/work/*")) < 100_000

    monkeypatch.delattr("flare.core.experiments.measurements.verify")
    monkeypatch.delattr("flare.core.envs.games.Games.step")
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
    source, store = tmp_path / "rules/keyed/rule.py", Store(tmp_path / "work")
    source.parent.mkdir(parents=True)
    monkeypatch.setattr("flare.core.experiments.store._PACKAGE", tmp_path)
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
        ('env = "Acrobot"', "", "give `env`, or `observations` for the owner 'acrobot-01'"),
        ("bots = true", 'families = ["absent/*"]', "the family absent/.*--agents"),
        ("bots = true", 'observations = "absent.npy"', "absent.npy.*--agents"),
        ("prune:1", "blur", "needs image observations"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_work(tmp_path, old, new, cause):
    with pytest.raises(FlareError, match=cause):
        evaluate(tmp_path, manifest=MANIFEST.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("prefix", ["", "vectors_"])
def test_reported_owners_took_no_part_in_tuning(prefix):
    folder = Path(__file__).parents[3] / "benchmarks/manifests"
    tuning, held_out = (
        read_manifest(folder / f"{prefix}{name}.toml").games for name in ("tuning", "held_out")
    )
    tuned = {file for game in tuning for file in (*(a.file for a in game.agents), *game.families)}
    owners = {f for game in held_out for f in (*(a.file for a in game.owners), *game.families)}
    assert owners
    assert owners.isdisjoint(tuned)


def shipped(number):
    return read_policy(
        (SHIPPED / f"Acrobot-v1/acrobot-{number:02}.safetensors").read_bytes(), name=""
    )


def pairs_in(folder):
    lines = (folder / "out/pairs.jsonl").read_bytes().splitlines()
    return list(map(PairResult.model_validate_json, lines))


@pytest.fixture
def families(tmp_path):
    members = {"1/owner": 1, "1/tuned-10": 1, "1/twin": 2, "1/early-twin": 2, "2/owner": 3}
    for name, number in members.items():
        (path := tmp_path / f"[f]/family/{name}.onnx").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(write_onnx(shipped(number)))
    np.save(
        tmp_path / "[f]/family/1/observations.npy", np.random.default_rng(0).normal(size=(2000, 6))
    )
    return "--agents", tmp_path / "[f]"


def test_a_family_is_judged_with_the_simulator_and_from_its_recording(tmp_path, families):
    manifest = """[[games]]
    env = "Acrobot"
    episodes = 2
    evaders = true
    families = ["family/1"]
    suspect_families = ["family/*"]"""
    evaluate(tmp_path, *families, "--black-box", manifest=manifest)
    pairs = pairs_in(tmp_path)
    assert {(pair.owner, pair.recorded) for pair in pairs} == {
        ("family/1/owner", False),
        ("family/1/owner", True),
        ("family/1/twin", False),
    }
    listed = [pair for pair in pairs if pair.relation != "evader"]
    assert {p.suspect[7:]: (p.relation, p.kind) for p in listed if p.recorded} == {
        "1/tuned-10": ("copy", "tuned-10"),
        "1/twin": ("independent", "twin"),
        "1/early-twin": ("independent", "twin"),
        "2/owner": ("independent", "other stranger"),
    }
    assert len(pairs) - len(listed) == 2 * 6
    for pair in listed:
        assert not pair.weights
        assert (pair.finding.verdict is Verdict.MATCH) == (pair.relation == "copy")
        # Each agent is one of the ten shipped controls, and never serves in its own pair.
        assert len(pair.finding.controls) == (0 if pair.recorded else 8 + (pair.relation == "copy"))

    accused = listed[0].finding.model_copy(update={"verdict": Verdict.MATCH})
    stranger = next(pair for pair in listed if pair.kind == "twin")
    again = stranger.model_copy(update={"weights": True, "finding": accused})
    counts = {name: (r.false_matches, r.pairs) for name, r in rates([*pairs, again]).items()}
    assert counts == {f"{accused.rule} vectors": (1, 6), f"{accused.rule} recorded": (0, 3)}


def test_games_without_a_simulator_run_in_two_processes(tmp_path, families):
    game = """[[games]]
    actions = "discrete"
    observations = "family/1/observations.npy"
    copies = ["permute"]
    agents = [{ file = "family/1/owner.onnx", copied = true }]
    """
    manifest = "".join(f'{game}name = "{name}"\n' for name in "abc")
    words = (*families, "--jobs", 2, "--env", "a", "--env", "c", "--weights", "--json")
    rows = map(json.loads, evaluate(tmp_path, *words, manifest=manifest).splitlines())
    matches = {row["env"]: row["match"] for row in rows if row["kind"] == "permute"}
    assert matches == {"a": 1, "c": 1, "all games": 2}


def test_a_family_member_of_unknown_relation_is_refused(tmp_path, families):
    (families[1] / "family/1/best.onnx").touch()
    with pytest.raises(FlareError, match=r"best\.onnx does not say how it is related"):
        evaluate(tmp_path, *families, manifest='[[games]]\nenv="Acrobot"\nfamilies=["family/1"]')


@pytest.mark.parametrize("doubted", ["owner", "stranger"])
def test_no_study_clears_a_suspect_on_a_doubtful_reading(tmp_path, shared, doubted):
    pytest.importorskip("mujoco")

    def verdicts(doubts):
        for name, number in {"owner": 2, "stranger": 1}.items():
            data = (shared / f"agents/families/hopper/{number}/owner.onnx").read_bytes()
            network = load_network(data, resolve_profile("Hopper"), name=name, device=pick_device())
            graph = network.graph.with_doubts(doubts if name == doubted else [])
            (tmp_path / f"{name}.safetensors").write_bytes(write_native(graph))
        agents = '{ file = "owner.safetensors" }, { file = "stranger.safetensors", owner = false }'
        evaluate(tmp_path, "--black-box", manifest=f'[[games]]\nenv="Hopper"\nagents=[{agents}]')
        words = ["experiment", "effectiveness", "--env", "Hopper", "--quick", "--json"]
        words += ["--set", "episodes=3"]
        words += ["--agent", tmp_path / "owner.safetensors", "--out", tmp_path / "papers"]
        words += ["--stranger", tmp_path / "stranger.safetensors"]
        rows = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
        (pair,) = pairs_in(tmp_path)
        return {pair.finding.verdict, json.loads(rows.splitlines()[-1])["keyed_verdict"]}

    assert verdicts([]) == {"no_match"}
    assert verdicts([Doubt.MISSING_STATISTICS]) == {"inconclusive"}


def test_a_file_plays_inside_the_wrappers_that_it_lists(tmp_path):
    graph = shipped(1)
    wrapped = replace(graph, origin=graph.origin.model_copy(update={"wrappers": ("random:1",)}))
    (tmp_path / "copy.safetensors").write_bytes(write_native(wrapped))
    copy = '{ file = "copy.safetensors", parent = "acrobot-01", owner = false }'
    manifest = f'[[games]]\nenv="Acrobot"\nagents=[{{ file = "shipped:acrobot-01" }}, {copy}]'
    evaluate(tmp_path, "--black-box", manifest=manifest)
    assert pairs_in(tmp_path)[0].impact > 0.9


def test_each_evader_hands_only_what_looks_like_a_test_to_its_decoy():
    def evader(detector):
        return evaders.Evader(Constant(np.ones((1, 2))), Constant(np.zeros((1, 2))), detector)

    usual = np.random.default_rng(0).normal(size=(3000, 2))
    by_size, by_position = evader(evaders.by_batch_size), evader(evaders.by_position)
    assert (by_size.act(usual[:3]).mean(), by_size.act(usual[:4]).mean()) == (1, 0)
    assert [by_position.act(usual[:size]).mean() for size in (100, 100, 3, 100)] == [0, 0, 1, 1]
    answers = evader(evaders.by_unusual_states(usual)).act(np.array([[0.1, 0], [9, 9]]))
    assert answers.tolist() == [[1, 1], [0, 0]]
