"""Request rates. Each API process counts for itself, so the limits hold while Redis is down."""

import math
import time

from limits import RateLimitItem, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import Request

from flare.app.errors import TooManyError
from flare.app.settings import Settings


class Rates:
    def __init__(self, settings: Settings) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._requests = RateLimitItemPerMinute(settings.requests_per_minute)
        self._sign_ins = RateLimitItemPerMinute(settings.failed_sign_ins_per_minute, 1, "sign-in")

    def count_request(self, request: Request, account_id: str | None = None) -> None:
        """Against the account, or without one against the address. Raises TooManyError."""
        caller = account_id or _address(request)
        if not self._limiter.hit(self._requests, caller):
            whose = "An account" if account_id else "Without a valid key, an address"
            raise self._refusal(self._requests, caller, f"{whose} may make {{}} requests a minute.")

    def require_sign_in_allowed(self, request: Request) -> None:
        if not self._limiter.test(self._sign_ins, address := _address(request)):
            raise self._refusal(self._sign_ins, address, "{} sign-ins have failed within a minute.")

    def count_failed_sign_in(self, request: Request) -> None:
        self._limiter.hit(self._sign_ins, _address(request))

    def _refusal(self, limit: RateLimitItem, caller: str, template: str) -> TooManyError:
        ends_at = self._limiter.get_window_stats(limit, caller).reset_time
        seconds = max(math.ceil(ends_at - time.time()), 1)
        message = f"{template.format(f'{limit.amount:,}')} Try again in {seconds} seconds."
        return TooManyError(message, retry_seconds=seconds)


def rates_of(request: Request) -> Rates:
    rates: Rates = request.app.state.rates
    return rates


async def count_keyless_request(request: Request) -> None:
    """A dependency for the routes that need no key."""
    rates_of(request).count_request(request)


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"
