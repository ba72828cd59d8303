"""Where plain HTTP may go. The client and the service keep to the same rule."""

import socket
from collections.abc import Callable, Iterable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from flare.errors import FlareError

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]
Resolver = Callable[[str], Sequence[str]]
"""A host's addresses. Raises OSError."""


class AddressError(FlareError):
    """The address is malformed, unknown or not allowed."""


def parse_networks(text: str) -> Networks:
    """Read the value of FLARE_ALLOWED_NETWORKS."""
    try:
        return tuple(ip_network(name) for name in text.replace(",", " ").split())
    except ValueError as error:
        raise FlareError(f"FLARE_ALLOWED_NETWORKS: {error}.") from error


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_local(address: Address, allowed: Networks = ()) -> bool:
    """Whether it is on this machine, or in one of the allowed networks."""
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_loopback or any(address in network for network in allowed)


def check_plain_http(host: str, addresses: Iterable[Address], allowed: Networks) -> None:
    if not all(is_local(address, allowed) for address in addresses):
        raise AddressError(
            f"Plain http:// to {host} is not encrypted, so anyone on the way could read what is "
            "sent. Use https://. Plain HTTP is only for loopback and for the networks in "
            "FLARE_ALLOWED_NETWORKS."
        )
