from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from flare.app import health, monitoring
from flare.app.api import create_api
from tests.app.harness import assert_problem, make_key

TOKEN = "a-token-for-prometheus"


def with_token(resources):
    return replace(
        resources, settings=resources.settings.model_copy(update={"metrics_token": TOKEN})
    )


def metrics(http, secret):
    return http.get("/metrics", headers={"Authorization": b"Bearer " + secret.encode()})


@pytest.mark.parametrize("has_token", [False, True])
def test_metrics_need_the_token_or_an_admins_key(resources, has_token):
    api = create_api(with_token(resources) if has_token else resources)
    http = TestClient(api, base_url="http://127.0.0.1")
    assert_problem(http.get("/metrics"), 401, "FLARE_METRICS_TOKEN")
    for wrong in "", "None", "é", TOKEN[:-1]:
        assert_problem(metrics(http, wrong), 401)
    for role in "owner", "judge":
        assert_problem(metrics(http, make_key(resources, role).secret), 403, "admin")
    assert "flare_database_up 1.0" in metrics(http, make_key(resources, "admin").secret).text
    assert metrics(http, TOKEN).status_code == (200 if has_token else 401)
    assert_problem(http.get("/v1/account", headers={"Authorization": f"Bearer {TOKEN}"}), 401)


def test_token_works_while_the_database_is_down(resources, monkeypatch):
    def down():
        raise OSError

    http = TestClient(create_api(with_token(resources)))
    monkeypatch.setattr(resources.database, "reading", down)
    assert "flare_database_up 0.0" in metrics(http, TOKEN).text


def test_workers_metrics_are_open_on_loopback_alone(resources):
    """The test client opens no socket: its address is only what the route is told."""
    monitor = monitoring.create_monitor(with_token(resources), lambda: True)
    assert TestClient(monitor, base_url="http://127.0.0.1").get("/metrics").is_success
    opened = TestClient(monitor, base_url="http://192.0.2.1")
    assert_problem(opened.get("/metrics"), 401)
    assert metrics(opened, TOKEN).is_success


def test_readiness_writes_to_storage_once_in_five_seconds(resources, monkeypatch):
    now, writes, works = 0, [], True

    def probe(_store):
        writes.append(now)
        if not works:
            raise OSError

    monkeypatch.setattr(health, "probe", probe)
    monkeypatch.setattr(monitoring, "time", SimpleNamespace(monotonic=lambda: now))
    http = TestClient(create_api(resources))

    def statuses():
        with ThreadPoolExecutor(4) as pool:
            return set(pool.map(lambda _: http.get("/readyz").status_code, range(8)))

    assert statuses() == {200}
    now, works = 4.9, False
    assert statuses() == {200}
    now = 5
    assert statuses() == {503}
    now, works = 10, True
    assert statuses() == {200}
    assert writes == [0, 5, 10]
