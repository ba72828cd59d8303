import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.core.pool.roster import SHIPPED
from flare.errors import FlareError

LANDERS = sorted(map(str, (SHIPPED / "LunarLander-v3").iterdir()))
PONG = str(SHIPPED / "Pong" / "pong-05.safetensors")


def compare(*words):
    return CliRunner().invoke(app, ["compare", *map(str, words)], catch_exceptions=False).stdout


def findings(*words):
    return [json.loads(line) for line in compare(*words, "--json").splitlines()]


def test_one_repeatable_line_for_each_suspect_in_order():
    words = (LANDERS[0], LANDERS[1], LANDERS[0], "--env", "lunarlander", "--seed", 4)
    lines = findings(*words)
    assert [(line["suspect"], line["verdict"]) for line in lines] == [
        (LANDERS[1], "no_match"),
        (LANDERS[0], "match"),
    ]
    assert [len(line["controls"]) for line in lines] == [8, 9]
    assert findings(*words) == lines


def test_given_controls_replace_the_shipped_ones():
    (line,) = findings(*LANDERS[:2], "--env", "lunarlander", "--control", LANDERS[2])
    assert len(line["controls"]) == 1
    assert "4 or more independent agents" in line["would_add"]


def test_a_person_sees_the_verdict_the_scores_and_the_error_figures():
    shown = compare(LANDERS[0], LANDERS[0], "--env", "lunarlander")
    for words in ("Verdict  match", "shape", "rank among controls", "measured false matches"):
        assert words in shown


def test_black_box_leaves_the_weights_out():
    (line,) = findings(LANDERS[0], LANDERS[0], "--env", "lunarlander", "--black-box")
    assert (line["verdict"], line["weights"], line["tests"]) == ("match", None, ["states"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((LANDERS[0], PONG), r"\(4, 84, 84\).*\(8,\)"),
        ((LANDERS[0], "absent.onnx"), "Cannot read absent.onnx"),
        ((*LANDERS[:2], "--method", "flare"), "vector observations"),
        ((*LANDERS[:2], "--paper-filter"), "Add --method flare"),
        ((*LANDERS[:2], "--profile", "x"), "KEY=VALUE"),
    ],
)
def test_bad_input_names_its_cause(words, cause):
    with pytest.raises(FlareError, match=cause):
        compare(*words, "--env", "lunarlander")


def test_bad_input_exits_2_with_nothing_on_standard_output():
    command = [sys.executable, "-m", "flare.cli", "compare", PONG, PONG, "--env", "Pnog", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean Pong?" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_real_fine_tune_is_a_match_and_its_sibling_is_not_accused(shared):
    names = ("ppo-davide97l", "ppo-davide97l-advtrain", "ppo-davide97l-2")
    copy, sibling = findings(*(shared / f"agents/pong/{n}.onnx" for n in names), "--env", "Pong")
    assert copy["verdict"] == "match"
    assert sibling["verdict"] != "match"


@pytest.mark.slow
def test_a_dqn_owner_gets_a_full_set_that_drives_it(shared):
    owner = shared / "agents/pong/dqn-flare.onnx"
    (line,) = findings(owner, owner, "--env", "Pong")
    assert (line["verdict"], len(line["mask_agreements"])) == ("match", 36)
    assert line["mask"]["value"] > 0.85


@pytest.mark.slow
def test_a_game_without_a_pool_says_what_is_missing(shared):
    agents = sorted((shared / "agents/mspacman").iterdir())
    other, same = findings(agents[0], agents[1], agents[0], "--env", "MsPacman")
    assert (other["verdict"], same["verdict"]) == ("inconclusive", "match")
    assert "flare pool train --env MsPacman --count 4" in other["reason"]
