"""A site's frame: its templates, static files, guards and sign-in.

site = Site("Title", __package__, logins)
WebServer(site.app([Route("/", lambda request: site.page(request, "home.html"))]), port).run(stop)

The package's templates/ extend base.html, and its static/ is served beside base.css. The content security
policy allows no inline style or script. A handler finds `request.state.user` and `request.state.form`.
"""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from edge_agent.errors import DiascreenError
from edge_agent.web import guards
from edge_agent.web.logins import Logins
from edge_agent.web.sessions import Sessions


def see(path: str) -> Response:
    """Where the browser goes after a form."""
    return RedirectResponse(path, 303)


class Site:
    """Without `logins` nobody signs in, and the site answers only to loopback's names."""

    def __init__(self, title: str, package: str, logins: Logins | None) -> None:
        self._packages = [package, "edge_agent.web"]
        self._sessions = Sessions(logins) if logins else None
        self._cookie = package  # a browser shares cookies between the ports of one host
        self.templates = jinja2.Environment(
            loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in self._packages]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.globals["site_title"] = title

    def app(self, routes: Sequence[BaseRoute]) -> Starlette:
        own: list[BaseRoute] = [
            Mount("/static", StaticFiles(packages=[(name, "static") for name in self._packages]))
        ]
        if self._sessions:
            own.append(Route("/login", self._sign_in, methods=["GET", "POST"]))
            own.append(Route("/logout", self._sign_out, methods=["POST"]))
        return Starlette(
            routes=[*own, *routes],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guard)],
            exception_handlers={HTTPException: self._explain, DiascreenError: self._explain},
        )

    def page(self, request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
        page = self.templates.get_template(template).render(user=request.state.user, **values)
        return HTMLResponse(page.encode(errors="replace"), status)  # a file's name may not be Unicode

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        request.state.user, path = None, request.scope["path"]
        try:
            # Under another name, a TLS site gets no session's cookie, so it may be called anything.
            if not (self._sessions and request.scope["scheme"] == "https"):
                guards.require_loopback_name(request)
            guards.require_own_origin(request)
            request.state.form = await guards.read_form(request) if request.method == "POST" else {}
            request.state.user = await run_in_threadpool(self._user, request)
            public = not self._sessions or path == "/login" or path.startswith("/static/")
            response = await answer(request) if public or request.state.user else see("/login")
        except (HTTPException, DiascreenError) as error:
            response = self._explain(request, error)
        response.headers.update(guards.HEADERS)
        return response

    def _user(self, request: Request) -> str | None:
        if not self._sessions:
            return None
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return self._sessions.user(request.cookies.get(self._cookie, ""))
        try:  # for programs, such as Prometheus
            name, _, password = base64.b64decode(credentials).decode().partition(":")
        except ValueError:
            name = password = ""
        if not self._sessions.check(name, password, _address(request)):
            raise HTTPException(401, "The name or the password is wrong.")
        return name

    def _sign_in(self, request: Request) -> Response:
        assert self._sessions
        if request.method != "POST":
            return self.page(request, "login.html", wrong=False)
        name, password = request.state.form.get("name", "").strip(), request.state.form.get("password", "")
        if not (login := self._sessions.check(name, password, _address(request))):
            return self.page(request, "login.html", 403, wrong=True)
        response, secure = see("/"), request.scope["scheme"] == "https"
        token = self._sessions.open(name, login)
        response.set_cookie(self._cookie, token, secure=secure, httponly=True, samesite="strict")
        return response

    def _sign_out(self, request: Request) -> Response:
        assert self._sessions
        self._sessions.close(request.cookies.get(self._cookie, ""))
        response = see("/login")
        response.delete_cookie(self._cookie)
        return response

    def _explain(self, request: Request, error: Exception) -> Response:
        status, message = (
            (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, error)
        )
        return self.page(request, "error.html", status, message=message)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
