"""No test here opens a socket: the resolver and the transport are fakes."""

import socket
from types import SimpleNamespace

import httpx
import pytest

from flare.client import Client, UnreachableError
from flare.errors import FlareError

FAR = "192.0.2.7"


@pytest.fixture
def network(monkeypatch):
    fake = SimpleNamespace(addresses=[], deaf=[], sent=[], transports=[])

    def resolve(*_, **__):
        if not fake.addresses:
            raise socket.gaierror
        return [(None, None, None, "", (address, 0)) for address in fake.addresses]

    def answer(transport, request):
        if request.url.host in fake.deaf:
            raise httpx.ConnectError("refused")
        fake.sent.append((request.url.host, request.headers["Host"]))
        fake.transports.append(transport)
        return httpx.Response(200, json={})

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    monkeypatch.delenv("FLARE_ALLOWED_NETWORKS", raising=False)
    return fake


def ask(server="http://notary.test:8000"):
    with Client(server, "key") as client:
        client.get_account()


@pytest.mark.parametrize("addresses", [[FAR], ["10.1.0.7"], ["127.0.0.1", FAR], ["2002:7f00:1::"]])
def test_plain_http_beyond_loopback_is_refused_before_anything_is_sent(network, addresses):
    network.addresses = addresses
    with pytest.raises(FlareError, match=r"notary\.test is not encrypted.*FLARE_ALLOWED_NETWORKS"):
        ask()
    assert not network.sent
    ask("https://notary.test")
    assert network.sent == [("notary.test", "notary.test")]


def test_request_goes_to_the_first_checked_address_that_answers(network):
    network.addresses, network.deaf = ["::1", "127.0.0.1"], ["::1"]
    with Client("http://notary.test:8000", "key") as client:
        client.get_account()
        network.addresses = [FAR]
        with pytest.raises(FlareError, match="not encrypted"):
            client.get_account()
    assert network.sent == [("127.0.0.1", "notary.test:8000")]


def test_allowed_network_is_reached_and_no_proxy_is_used(network, monkeypatch):
    monkeypatch.setenv("FLARE_ALLOWED_NETWORKS", "10.9.0.1, 10.1.0.0/16")
    monkeypatch.setenv("http_proxy", "http://proxy.test:3128")
    monkeypatch.setenv("no_proxy", "elsewhere.test")
    network.addresses = ["10.1.0.7"]
    ask()
    assert network.sent == [("10.1.0.7", "notary.test:8000")]
    assert "Proxy" not in repr(network.transports[0]._pool)
    network.addresses = ["10.2.0.7"]
    with pytest.raises(FlareError, match="not encrypted"):
        ask()


def test_unknown_host_and_malformed_network_are_named(network, monkeypatch):
    with pytest.raises(UnreachableError, match="no address"):
        ask()
    monkeypatch.setenv("FLARE_ALLOWED_NETWORKS", "everything")
    with pytest.raises(FlareError, match="FLARE_ALLOWED_NETWORKS: 'everything'"):
        ask()


@pytest.mark.parametrize("server", ["https://me:hunter2@notary.test", "flare_hunter2"])
def test_refused_address_is_not_quoted(network, server):
    with pytest.raises(FlareError, match="address") as caught:
        ask(server)
    assert "hunter2" not in str(caught.value)
