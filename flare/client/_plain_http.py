"""Plain HTTP, which goes only where the user trusts the network, and through no proxy."""

import os
from contextlib import suppress
from ipaddress import ip_address

import httpx

from flare.networks import check_plain_http, parse_networks, system_resolver


class PlainHttp(httpx.HTTPTransport):
    """Connects to an address that it has checked: the name may resolve to another next time."""

    def __init__(self, server: httpx.URL) -> None:
        super().__init__(trust_env=False)
        self._host = server.raw_host.decode()
        self._allowed = parse_networks(os.environ.get("FLARE_ALLOWED_NETWORKS", ""))

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            *others, last = addresses = [ip_address(text) for text in system_resolver(self._host)]
        except (OSError, ValueError) as error:
            raise httpx.ConnectError("the host has no address") from error
        check_plain_http(self._host, addresses, self._allowed)
        for address in others:
            with suppress(httpx.ConnectError):
                return self._send(request, str(address))
        return self._send(request, str(last))

    def _send(self, request: httpx.Request, address: str) -> httpx.Response:
        request.url = request.url.copy_with(host=address)
        return super().handle_request(request)
