"""A home's results. Each is committed with its outbox item, so neither exists without the other."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from edge_agent.result import Result
from edge_agent.store.database import Database
from edge_agent.store.outbox import Outbox, enqueue
from edge_agent.store.screened import FileVersion, list_screened, mark_screened
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.uplink_pb2 import Item

DATABASE = "agent.db"
PAGE = 500


class Store:
    def __init__(self, home: Path) -> None:
        self._database = Database(home / DATABASE)
        self.outbox = Outbox(self._database)

    @classmethod
    def find(cls, home: Path) -> "Store | None":
        """None if no agent has run in `home`."""
        return cls(home) if (home / DATABASE).exists() else None

    def commit(self, result: Result, source: FileVersion | None = None) -> Result:
        """Return the result that stands for the scan: its first graded one, or else its first."""
        with self._database.writing() as db:
            if source:
                mark_screened(db, source)
            row = db.execute(
                "SELECT fields, features FROM results WHERE scan_id = ?", (result.scan_id,)
            ).fetchone()
            if row and ((earlier := _restore(*row)).status == "ok" or result.status != "ok"):
                return earlier
            db.execute(
                "INSERT OR REPLACE INTO results (scan_id, fields, features) VALUES (?, ?, ?)",
                (result.scan_id, json.dumps(result.to_json()), result.features),
            )
            enqueue(db, Item(result=result_to_proto(result)))
        return result

    def results(self) -> Iterator[Result]:
        """In commit order. Read in pages, so that a slow reader holds no lock."""
        query = "SELECT position, fields, features FROM results WHERE position > ? ORDER BY position LIMIT ?"
        position = 0
        while True:
            with self._database.reading() as db:
                rows = db.execute(query, (position, PAGE)).fetchall()
            if not rows:
                return
            position = rows[-1][0]
            yield from (_restore(fields, features) for _, fields, features in rows)

    def count(self) -> int:
        with self._database.reading() as db:
            return int(db.execute("SELECT count(*) FROM results").fetchone()[0])

    def screened_files(self) -> list[FileVersion]:
        with self._database.reading() as db:
            return list_screened(db)

    def note(self, topic: str, note: str) -> None:
        """Leave the running agent's latest word on a topic, for `status` to show."""
        with self._database.writing() as db:
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (topic, note))

    def notes(self) -> dict[str, str]:
        with self._database.reading() as db:
            return dict(db.execute("SELECT topic, note FROM notes"))

    def close(self) -> None:
        self._database.close()


def _restore(fields: str, features: bytes | None) -> Result:
    values = json.loads(fields)
    values["screened_at"] = values["screened_at"] and datetime.fromisoformat(values["screened_at"])
    return Result(**values, features=features)
