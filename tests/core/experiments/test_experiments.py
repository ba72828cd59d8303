"""Each experiment from its command, on a toy with frames. The sizes are the least that compute."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.cli.row_tables import markdown
from flare.core.envs.catalog import resolve_profile
from flare.core.experiments import plots
from flare.core.experiments.sweeps import roc
from flare.core.policies.building import Builder
from flare.core.policies.native import write_native
from flare.errors import FlareError
from flare.formats.studies import Experiment, Size, default_envs, scale_of
from tests.core.envs.toys import ALLOWED

SMALL = "episodes=2 masks=2 tuning=200 radial_steps=200 uap_states=10 windows=3,6"
SMALL += " claim_epsilons=0.05,0.5"
SMALL += " train_steps=1200 branch_steps=1400 epsilons=0.3 thief_steps=200"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A victim, a reference, a stranger and four controls. Each reads a row of its own."""
    folder = tmp_path_factory.mktemp("experiments")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARE_ALLOWED_ENVS", ALLOWED)
        for row in range(7):
            builder = Builder((8, 4))
            builder.add("Sub", {"centre": np.float32([101])})
            builder.add("Flatten")
            builder.add("Gemm", {"weight": np.eye(4, 32, 4 * row, np.float32) / 4}, transB=1)
            (folder / f"{row}.safetensors").write_bytes(write_native(builder.graph()))
        yield folder


def flare(folder, *words, sizes=SMALL):
    settings = [word for size in sizes.split() for word in ("--set", size)]
    given = [*map(str, words), "--quick", "--out", str(folder / "out"), "--json", *settings]
    result = CliRunner().invoke(app, given, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def controls(folder):
    return [word for seed in range(3, 7) for word in ("--control", folder / f"{seed}.safetensors")]


def experiment(folder, name):
    roles = enumerate(("--agent", "--reference", "--stranger"))
    agents = [word for seed, role in roles for word in (role, folder / f"{seed}.safetensors")]
    where = (
        ["--env", "Cue"]
        if name.startswith("noisy")
        else ["--env", "FaintCue", *agents, *controls(folder)]
    )
    rows = flare(folder, "experiment", name, *where)
    assert (folder / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "out" / f"{name}.md").read_text().count("\n|") == len(rows) + 1
    return rows


def test_effectiveness_sets_both_methods_side_by_side(folder):
    itself, stranger = experiment(folder, "effectiveness")
    assert (itself["flare_aa"], itself["keyed_score"], itself["keyed_verdict"]) == (1, 1, "match")
    assert (itself["flare_votes"], itself["flare_verdict"]) == ("1/1", "inconclusive")
    assert stranger["keyed_verdict"] != "match"


def test_an_earlier_table_that_differs_is_kept_with_its_plot(folder):
    experiment(folder, "effectiveness")
    (folder / "out/effectiveness.md").write_text("Another victim's table")
    for _ in range(2):
        experiment(folder, "effectiveness")
    assert (folder / "out/effectiveness.1.md").read_text() == "Another victim's table"
    assert len(list(folder.glob("out/effectiveness.*"))) == 4


def test_a_second_run_repeats_no_work(folder, monkeypatch):
    first = experiment(folder, "modification")
    assert [row["attack"] for row in first] == ["tuned 200 steps", "pruned 50%"]
    assert first[0]["impact"] < 0.4
    monkeypatch.delattr("flare.core.envs.games.Games.step")
    assert experiment(folder, "modification") == first


def test_random_actions_cost_return_and_agreement(folder):
    (row,) = experiment(folder, "evasion")
    assert row["expected_aa"] == pytest.approx(1 - 0.4 + 0.4 / 4)
    assert 0.4 < row["flare_aa"] < 1
    assert row["impact"] > 0


def test_radial_is_run_by_the_thief_and_then_by_both(folder):
    attacks = [row["attack"] for row in experiment(folder, "radial")]
    assert attacks == ["DQN, best", "DQN, final", "RDQN, best", "RDQN, final"]


def test_a_strong_false_claim_is_over_the_bound_and_never_a_keyed_match(folder):
    weak, strong = experiment(folder, "false-claims")
    assert (weak["over_bound"], strong["over_bound"]) == (False, True)
    assert weak["flare_aa"] < 0.5
    assert weak["flare_drives_a_control"] is weak["keyed_drives_a_control"] is False
    assert "match" not in (weak["keyed_verdict"], strong["keyed_verdict"])


def test_three_generators_are_compared(folder):
    rows = experiment(folder, "uap")
    assert [row["generator"] for row in rows] == ["uap", "flare", "keyed"]
    assert rows[1]["agreeing_fooling"] > 0.5


def test_sweeps_cover_masks_windows_and_thresholds(folder):
    swept = [(row["sweep"], row.get("value")) for row in experiment(folder, "sweeps")]
    assert swept[-4:] == [("window", 3), ("window", 6), ("flare ROC", None), ("keyed ROC", None)]
    assert swept[0] == ("masks", 1)


def test_masks_in_play_cost_return(folder):
    (row,) = experiment(folder, "cost")
    assert row["worst_return"] <= row["masked_return"] < row["return"]


def test_the_noisy_experiments_compare_both_kinds_over_seeds(folder):
    rows = {(row["attack"], row["kind"]): row for row in experiment(folder, "noisy-test-time")}
    assert rows["no attack", "noisy"]["flip_rate"] == rows["no attack", "plain"]["impact"] == 0
    assert rows["white-box", "plain"]["flip_rate"] > rows["random noise", "plain"]["flip_rate"]
    assert rows["noise averaging", "noisy − plain"]["impact_margin"] >= 0
    rows = {(row["attack"], row["kind"]): row for row in experiment(folder, "noisy-training-time")}
    curves = [
        rows[attack, "plain"]["curve"][1] for attack in ("no attack", "poisoning 1", "induction")
    ]
    assert len({curve[-1] for curve in curves}) == 3


def test_a_robustness_report_tries_the_attacks_given(folder):
    attacks = ["--attack", "int8", "--attack", "int8 + random:1"]
    same, lost = flare(
        folder,
        "robustness",
        folder / "0.safetensors",
        "--env",
        "FaintCue",
        *attacks,
        *controls(folder),
    )
    assert (same["impact"], same["score"]) == (0, 1)
    assert lost["impact"] > 0.4
    assert lost["verdict"] == "inconclusive"

    plot = (folder / "out/0.png").read_bytes()
    words = ["--env", "FaintCue", *attacks[:2], *controls(folder)]
    flare(folder, "robustness", folder / "0.safetensors", *words)
    assert (folder / "out/0.1.png").read_bytes() == plot != (folder / "out/0.png").read_bytes()


@pytest.mark.slow
def test_without_agents_the_papers_population_is_trained(folder):
    sizes = "victim_steps=100 strangers=1"
    rows = flare(folder, "experiment", "effectiveness", "--env", "Cue", sizes=sizes)
    assert [row["victim"] for row in rows[::2]] == ["a2c-0", "dqn-0", "ppo-0"]
    assert [row["suspect"] for row in rows[1::2]] == ["dqn-0", "a2c-0", "a2c-0"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cost --env CartPole", "has vectors"),
        ("effectiveness --env Breakout", "No agents ship"),
        ("evasion --set shares=2", "'shares'"),
        ("evasion --set share=1", "The settings are"),
        ("evasion --paper", "one of --quick and --paper"),
    ],
)
def test_bad_input_is_refused_before_any_work(words, message, tmp_path):
    with pytest.raises(FlareError, match=message):
        flare(tmp_path, "experiment", *words.split(), sizes="")
    assert not list(tmp_path.glob("out/work/*"))


def test_the_papers_sizes():
    scale = scale_of(Size.PAPER, resolve_profile("Pong"))
    assert (scale.tuning, scale.tuning_in_games, scale.radial_steps) == (
        (50, 100, 200),
        True,
        4_500_000,
    )
    assert default_envs(Experiment.COST, Size.PAPER) == ("Pong", "MsPacman")


def test_the_area_under_the_curve_counts_a_tie_as_half():
    found = roc([0.9, 0.5], [0.5, 0.1])
    assert (found["auc"], found["best_threshold"]) == (0.875, 0.9)


def test_a_files_name_stays_text_in_the_table():
    assert markdown([{"victim": "a|b\n<img>"}]).splitlines()[2] == r"| a\|b \<img\> |"


def test_a_run_that_finished_no_game_is_plotted_without_empty_curves(monkeypatch):
    monkeypatch.setattr(plots, "as_png", lambda figure: [a.get_xlabel() for a in figure.axes])
    row = {"env": "Pong", "kind": "plain", "attack": "none", "impact": 0.2}
    for scores, panels in ([None, -21], ["attack"]), ([-20, -21], ["steps", "attack"]):
        rows = [row | {"curve": [[0, 1], scores]}]
        assert plots.plot_experiment(Experiment.NOISY_TRAINING_TIME, rows) == panels
