from collections import deque
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.uplink.protocol import RECEIPT_SECONDS
from edge_agent.uplink.window import LEAST_ITEMS, MOST_ITEMS, Window
from edge_agent.wire.v1.uplink_pb2 import Item, Receipt

ITEM_BITS = 8000


def drain(window, bits_a_second, round_trip):
    """Send a backlog over a simulated link. Yields each receipt's wait, and the items in flight before it."""
    ids, on_the_way, now, link_is_free = map(str, count()), deque(), 0.0, 0.0
    for _ in range(100):
        while room := window.room():
            batch = [next(ids) for _ in range(room)]
            window.add([Item(id=one) for one in batch], now)
            link_is_free = max(link_is_free, now) + room * ITEM_BITS / bits_a_second
            on_the_way.append((now, link_is_free + round_trip, batch))
        sent, now, batch = on_the_way.popleft()
        yield now - sent, len(window.sent)
        window.settle(Receipt(acknowledged=batch), now)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.floats(0, 3), st.floats(0, 3))
def test_no_receipt_is_overdue_on_a_link_of_10_kbit_or_more(decades, round_trip):
    waits, in_flight = zip(*drain(Window(RECEIPT_SECONDS), 10_000 * 10**decades, round_trip), strict=True)
    assert max(waits) < RECEIPT_SECONDS
    assert max(in_flight) <= MOST_ITEMS


def test_a_fast_link_fills_the_window():
    assert list(drain(Window(RECEIPT_SECONDS), 10**7, 0.6))[10][1] == MOST_ITEMS


def test_a_trickle_does_not_widen_it():
    window = Window(RECEIPT_SECONDS)
    for number in range(200):
        window.add([Item(id=str(number))], number)
        assert window.settle(Receipt(acknowledged=[str(number)]), number + 0.1)
    assert window.room() == LEAST_ITEMS
