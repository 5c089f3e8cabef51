"""Limits that both ends of a link must agree on."""

MAX_BATCH_ITEMS = 500
MAX_BATCH_BYTES = 2**20
"""Under the default packet limits of gRPC and Mosquitto."""
MAX_ID_LENGTH = 64
MAX_SUPERSEDED = 100
MAX_RESULT_BYTES = 6 * 2**10
MAX_IDENTIFIER_LENGTH = 255
MAX_PAGE_RESULTS = 500
MAX_PAGE_BYTES = 2**20
"""A page ends with the record or visit that passes this."""
CHUNK_BYTES = 2**18
SHARED_TASKS = ("retina",)
"""Those whose images a site may share. A picture of any other kind can hold a printed name."""
MAX_IMAGE_BYTES = 2**24
MAX_IMAGE_SIDE = 2048
TRANSFER_SECONDS = 600
"""For an image, or one try at a part of a bundle."""

KEEPALIVE_SECONDS = 30
"""How often a client pings an idle link, over gRPC or MQTT."""


def check_text(name: str, text: str, *, required: bool = False) -> None:
    """Raises ValueError, quoting no value, if a hub must not store `text` as an identifier."""
    if required and not text.strip():
        raise ValueError(f"{name} is missing")
    if len(text) > MAX_IDENTIFIER_LENGTH or "\0" in text:  # PostgreSQL's text cannot hold a NUL
        raise ValueError(f"{name} is over {MAX_IDENTIFIER_LENGTH} characters, or holds a NUL")
