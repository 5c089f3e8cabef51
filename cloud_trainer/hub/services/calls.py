"""What every call does: check who is calling, and run its blocking work off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import grpc

from cloud_trainer.hub.allowances import Busy
from cloud_trainer.hub.certificates import Member, holder
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.members import Lapsed, in_good_standing
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, TRY_AGAIN, log_failure
from edge_agent.errors import DiascreenError

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
T = TypeVar("T")

_CODES = {Busy: grpc.StatusCode.RESOURCE_EXHAUSTED, Lapsed: grpc.StatusCode.PERMISSION_DENIED}


async def caller(hub: Hub, context: Context, *roles: str) -> Member:
    """Ends the call unless it is from a member in good standing, with one of the roles."""
    member = await presented(hub, context, *roles)
    await check_standing(hub, context, member)
    return member


async def presented(hub: Hub, context: Context, *roles: str) -> Member:
    """The holder of the call's certificate, which TLS has verified. Its standing is still to be checked."""
    (pem,) = context.auth_context()["x509_pem_cert"]
    member = holder(pem)
    if member.role not in roles:
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, f"This call is for a {' or a '.join(roles)}.")
    async with answering(context):
        hub.allowances.spend(member.name)
    return member


async def check_standing(hub: Hub, context: Context, member: Member) -> None:
    """A stream does this again before each message."""
    async with answering(context):
        if not await asyncio.to_thread(in_good_standing, hub.database, member):
            raise Lapsed


async def work(context: Context, function: Callable[..., T], *arguments: object) -> T:
    """Run `function` in a thread."""
    async with answering(context):
        return await asyncio.to_thread(function, *arguments)


@asynccontextmanager
async def answering(context: Context) -> AsyncIterator[None]:
    """Ends the call with the status that fits a failure."""
    try:
        yield
    except DiascreenError as error:
        await context.abort(_CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error))
    except STORAGE_ERRORS as error:
        log_failure(error)
        await context.abort(grpc.StatusCode.UNAVAILABLE, TRY_AGAIN)
