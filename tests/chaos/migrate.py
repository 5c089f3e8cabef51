"""Opens a database as a later version would, and is killed when its migration has removed the results.

python -m tests.chaos.migrate device|hub HOME
"""

import shutil
import sqlite3
import sys
from pathlib import Path

from tests.chaos.launch import die

_NEXT = """
from alembic import op
from tests.chaos.launch import die
revision, down_revision = "next", {last!r}
def upgrade():
    op.drop_table("results")
    die()
"""


def device(home):
    from edge_agent.store import Store, database

    def connect(*arguments, real=sqlite3.connect, **options):
        db = real(*arguments, **options)
        db.create_function("die", 0, die)
        db.execute("PRAGMA cache_size = 1")  # so that the unfinished work is on disk
        return db

    sqlite3.connect = connect
    database.MIGRATIONS.append("DROP TABLE results; DROP TABLE outbox; SELECT die()")
    Store(home)


def hub(home):
    from alembic.script import ScriptDirectory

    from cloud_trainer.hub.home import Hub
    from cloud_trainer.hub.store import database

    later = shutil.copytree(database.MIGRATIONS, home.with_name("migrations"), dirs_exist_ok=True)
    last = ScriptDirectory(str(database.MIGRATIONS)).get_current_head()
    (later / "versions/next.py").write_text(_NEXT.format(last=last))
    database.MIGRATIONS = later
    Hub(home)


if __name__ == "__main__":
    {"device": device, "hub": hub}[sys.argv[1]](Path(sys.argv[2]))
