import asyncio
import socket
from dataclasses import replace

import httpx
import pytest
from sqlalchemy import func, select

from flare.app.api import create_api
from flare.app.tables import Job
from tests.app.harness import (
    ENV,
    FALLING,
    GOOD,
    MAX_UPLOAD_BYTES,
    assert_problem,
    linear_agent,
    make_key,
    stored_files,
)


def job_count(resources):
    with resources.database.reading() as db:
        return db.scalar(select(func.count(Job.id)))


def test_policy_reports_its_return_beside_a_random_players(owner):
    response = owner.http.post("/v1/policies?env=cartpole&name=mine", content=GOOD)
    assert response.status_code == 202
    accepted = response.json()
    assert (accepted["profile"]["env"], accepted["parameters"], accepted["play"]) == (ENV, 8, None)
    assert owner.client.wait(accepted["job"]["id"])["subject_id"] == accepted["id"]
    play = owner.client.get_policy(accepted["id"])["play"]
    assert play["can_play"]
    assert play["mean_return"] > 400 > 50 > play["random_return"]
    assert [job["kind"] for job in owner.client.list_jobs()] == ["play_check"]


def test_policy_that_cannot_play_is_not_fingerprinted(owner):
    policy = owner.client.add_policy(FALLING, env=ENV)
    owner.client.wait(policy["job"]["id"])
    response = owner.http.post("/v1/fingerprint-sets", json={"policy_id": policy["id"]})
    assert_problem(response, 409, "cannot play")


@pytest.mark.parametrize("path", ["policies", "suspects", "pool/agents"])
@pytest.mark.parametrize(
    ("query", "content", "status", "words"),
    [
        pytest.param(f"env={ENV}", b"", 422, "empty", id="empty"),
        pytest.param(f"env={ENV}", GOOD[:-9], 422, "cut", id="cut"),
        pytest.param(f"env={ENV}&name=notes.txt", b"hello there", 422, "notes.txt", id="wrong"),
        pytest.param(f"env={ENV}", linear_agent([float("nan")] * 4), 422, "NaN", id="nan"),
        pytest.param("env=Acrobot", GOOD, 422, "(4,), but Acrobot-v1 gives (6,)", id="inputs"),
        pytest.param(f"env={ENV}", linear_agent(actions=3), 422, "3 actions", id="actions"),
        pytest.param("env=Ponk", GOOD, 422, "Unknown environment", id="unknown"),
        pytest.param("env=Pendulum-v1", GOOD, 422, "continuous", id="continuous"),
        pytest.param("env=Pong&profile=frame_skip", GOOD, 422, "KEY=VALUE", id="setting"),
        pytest.param("", GOOD, 422, "env", id="no-env"),
        pytest.param(
            f"env={ENV}", bytes(MAX_UPLOAD_BYTES + 1), 413, f"{MAX_UPLOAD_BYTES:,}", id="large"
        ),
    ],
)
def test_bad_upload_is_refused_and_leaves_nothing(
    service, party, path, query, content, status, words
):
    caller = party("admin" if path == "pool/agents" else "owner")
    files, jobs = stored_files(service.resources.settings), job_count(service.resources)
    assert_problem(caller.http.post(f"/v1/{path}?{query}", content=content), status, words)
    assert stored_files(service.resources.settings) <= files
    assert job_count(service.resources) == jobs
    assert [*caller.client.list_policies(), *caller.client.list_suspects()] == []


def test_limit_holds_without_a_declared_length(owner):
    chunks = (bytes(2**16) for _ in range(MAX_UPLOAD_BYTES // 2**16 + 1))
    assert_problem(owner.http.post(f"/v1/suspects?env={ENV}", content=chunks), 413, "limit")


def test_form_upload_says_how_to_send_the_file(owner):
    response = owner.http.post(f"/v1/suspects?env={ENV}", files={"file": GOOD})
    assert_problem(response, 415, "--data-binary")


@pytest.mark.parametrize(("has_key", "status"), [(False, b"401"), (True, b"413")])
def test_refusal_does_not_wait_for_the_body(service, owner, has_key, status):
    url = httpx.URL(service.url)
    head = (
        f"POST /v1/policies?env={ENV} HTTP/1.1\r\nHost: test\r\nContent-Length: {2**40}\r\n"
        f"Authorization: Bearer {owner.key.secret if has_key else 'wrong'}\r\n\r\n"
    )
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


def test_refusing_a_file_spares_the_same_bytes_accepted_before(service, owner):
    suspect = owner.client.add_suspect(GOOD, env=ENV)
    assert owner.http.post("/v1/suspects?env=Acrobot", content=GOOD).status_code == 422
    assert service.resources.blobs.read(suspect["file_sha256"]) == GOOD


def test_name_stays_text(owner):
    name = '<b>"x"</b>\'; DROP TABLE suspects;--\r\nSet-Cookie: a=b &é'
    suspect = owner.client.add_suspect(GOOD, env=ENV, name=name)
    assert owner.client.get_suspect(suspect["id"])["name"] == name


def test_upload_that_no_worker_reads_is_unavailable_and_leaves_nothing(resources):
    settings = resources.settings.model_copy(update={"upload_check_seconds": 0.1})
    headers = {"Authorization": f"Bearer {make_key(resources).secret}"}
    transport = httpx.ASGITransport(create_api(replace(resources, settings=settings)))
    http = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)
    response = asyncio.run(http.post(f"/v1/policies?env={ENV}", content=GOOD))
    assert_problem(response, 503, "Nothing was stored")
    assert "Retry-After" in response.headers
    assert (stored_files(settings), job_count(resources)) == (set(), 0)
