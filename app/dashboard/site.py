"""The dashboard as an application of its own, whose errors are pages."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy.exc import DataError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flare.app.dashboard import (
    admin_pages,
    case_actions,
    case_pages,
    owner_pages,
    report_pages,
    sign_in,
)
from flare.app.dashboard.page_requests import (
    PageRequest,
    SignInNeededError,
    checked_request,
    cookie_of,
    identify,
)
from flare.app.dashboard.rendering import PREFIX
from flare.app.errors import UnauthenticatedError
from flare.app.health import OUTAGES
from flare.app.http.problems import UNSTORABLE, Problem, advice, outage
from flare.app.http.rates import Rates
from flare.app.resources import Resources
from flare.errors import FlareError

__all__ = ["PREFIX", "create_dashboard"]

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def create_dashboard(resources: Resources, rates: Rates) -> ASGIApp:
    site = FastAPI(
        openapi_url=None, redirect_slashes=False, dependencies=[Depends(checked_request)]
    )
    site.state.resources, site.state.rates = resources, rates
    for pages in sign_in, case_pages, case_actions, owner_pages, report_pages, admin_pages:
        site.include_router(pages.router)
    site.mount("/static", StaticFiles(packages=[(__package__ or "", "static")]))

    def error_page(request: Request, problem: Problem) -> HTMLResponse:
        page_request = getattr(request.state, "page_request", None) or identify(request, resources)
        response = page_request.page("error.html", problem=problem)
        response.status_code = problem.status
        return response

    @site.exception_handler(FlareError)
    def expected(request: Request, error: FlareError) -> Response:
        response = error_page(request, Problem.of(error))
        response.headers.update(advice(error))
        return response

    @site.exception_handler(DataError)
    def unstorable(request: Request, _: DataError) -> Response:
        return expected(request, FlareError(UNSTORABLE))

    def storage(request: Request, error: Exception) -> Response:
        if not hasattr(request.state, "page_request"):
            request.state.page_request = PageRequest(request, resources, cookie_of(request), None)
        return expected(request, outage(error))

    for kind in OUTAGES:
        site.add_exception_handler(kind, storage)

    @site.exception_handler(HTTPException)
    def plain(request: Request, error: HTTPException) -> Response:
        detail = "There is no such page." if error.status_code == 404 else error.detail
        return error_page(request, Problem.plain(error.status_code, detail))

    @site.exception_handler(RequestValidationError)
    def invalid(request: Request, _: RequestValidationError) -> Response:
        return error_page(request, Problem.plain(400, "The page's address is not valid."))

    @site.exception_handler(SignInNeededError)
    def ask_to_sign_in(request: Request, _: SignInNeededError) -> Response:
        if "HX-Request" in request.headers:
            return Response(headers={"HX-Refresh": "true"})
        if request.method == "POST":
            page_request: PageRequest = request.state.page_request
            return page_request.page(
                "signed_out.html", refusal=UnauthenticatedError("Nothing was filed.")
            )
        return RedirectResponse(f"{PREFIX}/sign-in?{urlencode({'then': request.url.path})}", 303)

    return _with_headers(site)


def _with_headers(site: ASGIApp) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await site(scope, receive, marked)

    return guarded
