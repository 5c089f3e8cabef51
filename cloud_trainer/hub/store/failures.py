"""Telling of a failure of the database, or of a store of files."""

import logging

from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)

STORAGE_ERRORS = (SQLAlchemyError, OSError)
TRY_AGAIN = "The hub's storage failed. Try again."


def cause_of(error: Exception) -> object:
    """The driver's own error, without the statement that SQLAlchemy adds to it."""
    return getattr(error, "orig", error)


def log_failure(error: Exception) -> None:
    log.error("The hub's storage failed: %s", cause_of(error))
