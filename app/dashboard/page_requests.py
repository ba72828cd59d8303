"""One request from a browser: who it is, what form it sent, and the page that it gets."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from pydantic import BaseModel, ValidationError

from flare.app.accounts.tables import Account, AccountRole
from flare.app.dashboard import sessions
from flare.app.dashboard.rendering import PREFIX, render
from flare.app.database import Db
from flare.app.errors import ForbiddenError
from flare.app.http.dependencies import Shared
from flare.app.http.middleware import allow_body
from flare.app.http.problems import Problem
from flare.app.http.rates import rates_of
from flare.app.resources import Resources
from flare.errors import FlareError

COOKIE = "flare_session"

_MAX_FORM_BYTES = 2**18
"""Enough for the longest statement, in any script."""

_Shape = TypeVar("_Shape", bound=BaseModel)


class SignInNeededError(Exception):
    pass


@dataclass
class PageRequest:
    request: Request
    shared: Resources
    cookie: str
    visitor: Account | None
    form: dict[str, str] = field(default_factory=dict)

    @property
    def account(self) -> Account:
        if self.visitor is None:
            raise SignInNeededError
        return self.visitor

    def having(self, role: AccountRole) -> Account:
        if self.account.role is not role:
            raise ForbiddenError(f"This page is for the role {role}.")
        return self.account

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """A transaction under the visitor's limits."""
        with self.shared.database.writing() as db:
            self.shared.limit_jobs(db, self.account.id)
            yield db

    def read(self, shape: type[_Shape]) -> _Shape:
        """The form as one of the API's requests. A field left empty is left out."""
        filled = {name: self.form[name] for name in shape.model_fields if self.form.get(name)}
        try:
            return shape.model_validate(filled)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0]).removesuffix("_id").replace("_", " ")
            if fault["type"] in ("missing", "string_pattern_mismatch"):
                raise FlareError(f"Fill in the {name}.") from error
            raise FlareError(f"Check the {name}. {fault['msg']}.") from error

    def page(
        self, template: str, *, refusal: FlareError | None = None, **values: object
    ) -> HTMLResponse:
        """After a refusal, the page shows its cause, and its fields hold what was typed."""
        html = render(
            template,
            visitor=self.visitor,
            csrf=sessions.csrf_token(self.cookie),
            path=self.request.url.path,
            typed=self.form if refusal else {},
            refusal=refusal,
            **values,
        )
        response = HTMLResponse(html, Problem.of(refusal).status if refusal else 200)
        self._keep_cookie(response)
        return response

    def go(self, path: str) -> Response:
        response = RedirectResponse(PREFIX + path, 303)
        self._keep_cookie(response)
        return response

    def _keep_cookie(self, response: Response) -> None:
        if self.cookie != self.request.cookies.get(COOKIE):
            secure = self.request.url.scheme == "https"
            response.set_cookie(COOKIE, self.cookie, path=PREFIX, httponly=True, secure=secure)


def cookie_of(request: Request) -> str:
    """A visitor gets a cookie before signing in, so that the sign-in form has a token too."""
    return request.cookies.get(COOKIE) or sessions.new_cookie()


def identify(request: Request, shared: Resources) -> PageRequest:
    cookie = cookie_of(request)
    with shared.database.reading() as db:
        return PageRequest(request, shared, cookie, sessions.signed_in(db, cookie))


async def checked_request(request: Request, shared: Shared) -> PageRequest:
    page_request = await run_in_threadpool(identify, request, shared)
    request.state.page_request = page_request
    rates_of(request).count_request(
        request, page_request.visitor.id if page_request.visitor else None
    )
    if request.method == "POST":
        if page_request.visitor:
            allow_body(request.scope, _MAX_FORM_BYTES)
        async with request.form(max_files=0) as form:
            page_request.form = {
                name: str(value).replace("\r\n", "\n") for name, value in form.items()
            }
        token = page_request.form.pop("csrf", "").encode(errors="replace")
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        expected = sessions.csrf_token(page_request.cookie).encode()
        if is_foreign or not secrets.compare_digest(token, expected):
            raise ForbiddenError(
                "This form came from another site, or from before you last signed in. Nothing was "
                "done. Go back, copy what you typed, and load the page again."
            )
    return page_request


CheckedRequest = Annotated[PageRequest, Depends(checked_request)]
