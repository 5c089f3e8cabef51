"""What every call does: check who is calling, and run its blocking work off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import grpc
from cryptography import x509

from cloud_trainer.hub.certificates import Member
from cloud_trainer.hub.members import in_good_standing
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, TRY_AGAIN, log_failure
from edge_agent.errors import DiascreenError

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
T = TypeVar("T")


async def caller(database: Database, context: Context, *roles: str) -> Member:
    """The holder of the call's certificate, which TLS has verified. Ends the call unless it has a role."""
    (pem,) = context.auth_context()["x509_pem_cert"]
    member = Member(x509.load_pem_x509_certificate(pem))
    if member.role not in roles:
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, f"This call is for a {' or a '.join(roles)}.")
    if not await work(context, in_good_standing, database, member):
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, f"{member.name} is revoked, or has expired.")
    return member


async def work(context: Context, function: Callable[..., T], *arguments: object) -> T:
    """Run `function` in a thread, and end the call with the status that fits its failure."""
    try:
        return await asyncio.to_thread(function, *arguments)
    except DiascreenError as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except STORAGE_ERRORS as error:
        log_failure(error)
        await context.abort(grpc.StatusCode.UNAVAILABLE, TRY_AGAIN)
