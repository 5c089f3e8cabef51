"""What is in flight on one connection: no more than the link has shown that it carries in time."""

from collections.abc import Iterable

from edge_agent.wire.v1.uplink_pb2 import Item, Receipt

BATCH_ITEMS = 32
LEAST_ITEMS = 8
"""About 8 KB, which a 10 kbit/s link carries in under a quarter of the time that a receipt may take."""
MOST_ITEMS = 4 * BATCH_ITEMS


class Window:
    """It doubles each round trip while receipts are prompt, and shrinks before any is overdue."""

    def __init__(self, timeout: float) -> None:
        self.sent: dict[str, float] = {}
        """When each item in flight was sent, by its ID."""
        self._size = LEAST_ITEMS
        self._timeout = timeout

    def room(self) -> int:
        """For the next batch."""
        return max(0, min(self._size - len(self.sent), BATCH_ITEMS))

    def add(self, items: Iterable[Item], now: float) -> None:
        self.sent |= {item.id: now for item in items}

    def settle(self, receipt: Receipt, now: float) -> bool:
        """Whether the receipt named anything in flight."""
        full = 2 * len(self.sent) > self._size  # a trickle shows nothing of what the link can carry
        named = {*receipt.acknowledged, *(refusal.id for refusal in receipt.refused)} & self.sent.keys()
        waited = now - min((self.sent.pop(item_id) for item_id in named), default=now)
        if waited > self._timeout / 2:
            self._size = max(self._size - len(named), LEAST_ITEMS)
        elif full and waited < self._timeout / 5:
            self._size = min(self._size + len(named), MOST_ITEMS)
        return bool(named)
