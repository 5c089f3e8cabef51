"""Zip files in memory. `zipfile` inflates a member before it looks at the size that the member states."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping

MAX_MEMBERS = 20_000

_DIRECTORY_ENTRY = b"PK\1\2"
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # bzip2 and LZMA are inflated whole, whatever is asked


def pack(members: Mapping[str, bytes]) -> bytes:
    """Uncompressed and undated, so that equal members give equal bytes."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


def unpack(content: bytes, most_bytes: int, too_large: Exception) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Raises `too_large` before any is read, and `ValueError` on damage."""
    if content.count(_DIRECTORY_ENTRY) > MAX_MEMBERS:  # even listing millions takes gigabytes
        raise too_large
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = [file for file in archive.infolist() if not file.filename.endswith("/")]
            if sum(file.file_size for file in files) > most_bytes:
                raise too_large
            if any(file.compress_type not in _BOUNDED for file in files):
                raise ValueError("its compression is not deflate")
            for file in files:
                with archive.open(file) as member:
                    yield file.filename, member.read(file.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, OSError) as error:
        raise ValueError("it is cut short, damaged or encrypted") from error
