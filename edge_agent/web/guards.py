"""What a request must pass before a site sees it, and the headers that every answer carries."""

import asyncio
import re
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_FORM_BYTES = 16 * 2**10
FORM_SECONDS = 10

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser sends a form's Origin as "null"
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


def require_loopback_name(request: Request) -> None:
    """A site whose name is pointed at 127.0.0.1 (DNS rebinding) still sends its own name."""
    if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
        raise HTTPException(421, "Open this page as localhost or 127.0.0.1.")


def require_own_origin(request: Request) -> None:
    """Another site may link to a page, and nothing else."""
    headers = request.headers
    if request.method in ("GET", "HEAD"):
        own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        allowed = own or headers.get("sec-fetch-dest") == "document"
    else:
        allowed = headers.get("origin") == f"{request.scope['scheme']}://{headers.get('host')}"
    if not allowed:
        raise HTTPException(403, "This request came from another site, so it was refused.")


async def read_form(request: Request) -> dict[str, str]:
    async def read() -> bytes:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_FORM_BYTES:
                raise HTTPException(413, "The form is too large.")
        return body

    try:
        return dict(parse_qsl((await asyncio.wait_for(read(), FORM_SECONDS)).decode(errors="replace")))
    except (asyncio.TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The form did not arrive. Send it again.") from error
