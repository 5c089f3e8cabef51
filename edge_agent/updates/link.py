"""Staying in touch with the hub over gRPC, whichever uplink carries the results."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread

import grpc

from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.identity.tls import explain_failure
from edge_agent.updates.parts import DamagedDownload, Fetch
from edge_agent.wire.limits import TRANSFER_SECONDS
from edge_agent.wire.v1.releases_pb2 import FetchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub

CALL_SECONDS = 120
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 15.0
DAMAGED_PAUSE_SECONDS = 60.0

Session = Callable[[grpc.Channel, Event], Iterator[str]]
"""Works on a channel until the event is set, and yields how things stand after each round."""


def keep_linked(identity: Identity, session: Session, report: Callable[[str], None], stop: Event) -> None:
    """Run `session` again after each failure, which `report` is told of too."""
    pause = FIRST_PAUSE_SECONDS
    while not stop.is_set():
        try:
            identity.check_dates()
            with _channel(identity, stop) as channel:
                for state in session(channel, stop):
                    report(state)
                    pause = FIRST_PAUSE_SECONDS
        except DamagedDownload as error:
            report(str(error))
            stop.wait(DAMAGED_PAUSE_SECONDS)
        except (DiascreenError, OSError) as error:
            report(str(error))
        stop.wait(random.uniform(pause / 2, pause))  # so that a fleet does not return in step
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def fetcher(channel: grpc.Channel) -> Fetch:
    call = partial(ReleasesStub(channel).Fetch, timeout=TRANSFER_SECONDS)
    return lambda digest, offset: (
        chunk.content for chunk in call(FetchRequest(digest=digest, offset=offset))
    )


@contextmanager
def _channel(identity: Identity, stop: Event) -> Iterator[grpc.Channel]:
    channel, done = identity.channel(bulk=True), Event()

    def close_when_over() -> None:  # nothing else interrupts a thread that waits on a call
        while not done.is_set() and not stop.wait(0.5):
            pass
        channel.close()

    closer = Thread(target=close_when_over, name="link")
    closer.start()
    try:
        yield channel
    except grpc.RpcError as error:
        # A stream ends at its deadline, and a slow download goes on from where it was.
        if not stop.is_set() and error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
            raise explain_failure(error, identity.address) from error
    except ValueError:  # what gRPC raises for a call on a closed channel
        if not stop.is_set():
            raise
    finally:
        done.set()
        closer.join(timeout=5)
