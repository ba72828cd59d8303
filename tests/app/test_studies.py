import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from flare.app.api import create_api
from flare.app.serving import answering, listen, url_of
from flare.cli.main import app
from flare.client import ApiError
from tests.app.dashboard.browsing import Visitor
from tests.app.harness import ENV, FALLING, GOOD, assert_problem


def uploaded(party, file, name=None):
    policy = party.client.add_policy(file, env=ENV, name=name)
    party.client.wait(policy["job"]["id"])
    return policy


def flare(service, party, *words):
    access = {"FLARE_SERVER": service.url, "FLARE_API_KEY": party.key.secret}
    result = CliRunner().invoke(app, [*map(str, words)], env=access, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_an_owner_asks_in_the_browser_and_reads_the_report_everywhere(
    service, owner, party, tmp_path
):
    policy = uploaded(owner, GOOD, "<b>mine</b>")
    with Visitor(service, owner) as browser:
        sent = browser.submit("/robustness", policy_id=policy["id"], size="quick")
        (report,) = owner.client.list_reports()
        assert sent.headers["Location"].endswith(report["id"])
        owner.client.wait(report["job"]["id"])
        pages = [browser.get(path).text for path in ("/robustness", f"/robustness/{report['id']}")]
    assert all("&lt;b&gt;mine" in page and "<b>mine" not in page for page in pages)
    report = owner.client.get_report(report["id"])
    outcomes = {outcome["attack"]: outcome for outcome in report["outcomes"]}
    assert "snap" not in outcomes
    assert outcomes["int8"]["impact"] < 0.1 < outcomes["prune:0.7"]["impact"]
    assert outcomes["int8"]["score"] > outcomes["prune:0.7"]["score"]
    assert report["conclusion"] in pages[1]
    assert "prune:0.7" in flare(
        service, owner, "reports", "show", report["id"], "--plot", tmp_path / "p"
    )
    assert (tmp_path / "p").read_bytes().startswith(b"\x89PNG")
    flare(service, owner, "reports", "show", report["id"], "--plot", tmp_path / "p", "--overwrite")
    for path in ("", "/plot"):
        assert_problem(party().http.get(f"/v1/robustness-reports/{report['id']}{path}"), 404)


def test_a_policy_that_cannot_play_gets_no_report(owner):
    with pytest.raises(ApiError, match="cannot play"):
        owner.client.create_report(uploaded(owner, FALLING)["id"])


def test_erasing_the_policy_stops_its_report(owner):
    policy = uploaded(owner, GOOD)
    report = owner.client.create_report(policy["id"])
    owner.client.erase_policy(policy["id"])
    assert owner.client.get_report(report["id"])["job"]["state"] == "cancelled"
    assert_problem(owner.http.get(f"/v1/robustness-reports/{report['id']}/plot"), 409, "cancelled")


@pytest.mark.slow
def test_an_experiment_goes_to_the_workers(service, admin, tmp_path):
    words = ["effectiveness", "--quick", "--workers", "--env", "Acrobot", "--agent", "acrobot-02"]
    lines = flare(
        service, admin, "experiment", *words, "--set", "strangers=1", "--out", tmp_path, "--json"
    )
    itself, stranger = map(json.loads, lines.splitlines())
    assert (itself["victim"], itself["keyed_verdict"]) == ("acrobot-02", "match")
    assert stranger["keyed_verdict"] != "match"
    assert (tmp_path / "effectiveness.png").is_file()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"agents": ["nobody"]}, "no agent called"),
        ({"size": "paper"}, "FLARE_LONG_JOB_SECONDS"),
        ({"settings": {"seeds": "1"}}, "seeds"),
    ],
)
def test_a_bad_experiment_is_refused_before_it_is_queued(change, words, admin):
    sent = admin.http.post("/v1/experiments", json={"name": "cost", "env": "Pong", **change})
    assert_problem(sent, 422, words)


def test_the_dashboard_keeps_to_the_limit_on_jobs(service, owner):
    policy, resources = uploaded(owner, GOOD), service.resources
    settings = resources.settings.model_copy(update={"max_queued_jobs": 0})
    full = replace(resources, settings=settings)
    with listen("127.0.0.1", 0) as listener, answering(create_api(full), listener):
        site = SimpleNamespace(url=url_of("127.0.0.1", listener))
        with Visitor(site, owner) as browser:
            assert browser.submit("/robustness", policy_id=policy["id"]).status_code == 429
    assert not list(owner.client.list_reports())
