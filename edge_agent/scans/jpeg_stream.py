"""The structure of a JPEG or JPEG-LS stream (ITU-T T.81, annex B), which shows damage that decoders miss."""

import re
import struct
from dataclasses import dataclass, replace

from edge_agent.scans.pixels import check_pixels

_SOI, _EOI = b"\xff\xd8", b"\xff\xd9"
_SOS, _DHT, _JPEG_LS, _JFIF, _ADOBE = 0xDA, 0xC4, 0xF7, 0xE0, 0xEE
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_EMPTY_BLOCKS = 0x10
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {_DHT, 0xC8, 0xCC}
_NOTES = {*range(0xE0, 0xF0), 0xFE} - {_JFIF, _ADOBE}
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # restart markers are part of a scan

_MOST_SEGMENTS = 4096
_MOST_SCANS = 100  # each costs a pass over the picture, however short it is; encoders write about ten
_MOST_STRAY_BYTES = 64
_HOLE = bytes(64)


@dataclass(frozen=True)
class Segment:
    marker: int
    body: bytes
    scan: bytes = b""

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.body) + 2) + self.body + self.scan


@dataclass(frozen=True)
class Stream:
    """What a decoder needs, without notes, stray bytes between segments, or anything past the end."""

    segments: tuple[Segment, ...]

    @classmethod
    def parse(cls, content: bytes) -> "Stream":
        """Raises `ValueError` if it is not whole."""
        segments: list[Segment] = []
        found = _MARKER.search(content, len(_SOI))
        for _ in range(_MOST_SEGMENTS):
            if not found or not content.startswith(_SOI) or found[0] == _SOI:
                break
            if found[0] == _EOI:
                return cls(tuple(segments))._checked()
            marker, start = found[0][1], found.end()
            end = start + max(int.from_bytes(content[start : start + 2], "big"), 2)
            found = _MARKER.search(content, end)
            after = content[end : found.start() if found else end]
            if marker != _SOS and len(after.rstrip(b"\xff")) > _MOST_STRAY_BYTES and any(after):
                raise ValueError("a part is missing")
            if marker not in _NOTES:
                segments.append(Segment(marker, content[start + 2 : end], after if marker == _SOS else b""))
        raise ValueError("its end is missing")

    def __bytes__(self) -> bytes:
        return b"".join([_SOI, *map(bytes, self.segments), _EOI])

    @property
    def frame(self) -> Segment:
        return next(segment for segment in self.segments if segment.marker in _FRAMES)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and components."""
        return struct.unpack_from(">HHB", self.frame.body, 1)

    @property
    def last_scan(self) -> bytes:
        return self.segments[-1].scan

    def ending_in(self, scan: bytes) -> "Stream":
        return Stream((*self.segments[:-1], replace(self.segments[-1], scan=scan)))

    def unmarked(self) -> "Stream":
        """Without the segments that name its colour space."""
        return Stream(tuple(segment for segment in self.segments if segment.marker not in (_JFIF, _ADOBE)))

    def presumed_rgb(self) -> "Stream":
        """Marked as holding RGB and not YCbCr. Any mark of its own still prevails."""
        return Stream((Segment(_ADOBE, b"Adobe\0\x64\0\0\0\0\0"), *self.segments))

    def as_8_bit_lossless(self) -> "Stream":
        """A lossless stream's codes do not depend on its depth or colours, so this is whole if it is."""
        frame = self.frame
        segments = (replace(s, body=b"\x08" + s.body[1:]) if s is frame else s for s in self.segments)
        return Stream(tuple(segments)).unmarked().presumed_rgb()

    def first_scan(self) -> "Stream":
        return Stream(self.segments[: [segment.marker for segment in self.segments].index(_SOS) + 1])

    def has_hole(self) -> bool:
        """Whether a scan is missing, or holds a run of zeros that no picture gives.

        Zero bits repeat each Huffman table's first code. Where that says "nothing here", they are a flat
        area, such as a fundus photo's border. Otherwise they are one value over and over, block after block.
        """
        if self.frame.marker not in (*_SEQUENTIAL, _PROGRESSIVE):
            return False
        flat: dict[int, bool] = {}
        finished = 0
        for segment in self.segments:
            body = segment.body
            while segment.marker == _DHT and len(body) > 17:
                end = 17 + sum(body[1:17])
                # An encoder with a code for a run of empty blocks would have used that.
                flat[body[0]] = body[17] == 0 and _EMPTY_BLOCKS not in body[17:end]
                body = body[end:]
            if segment.marker != _SOS:
                continue
            first, last, bits = body[-3:] if self.frame.marker == _PROGRESSIVE else (0, 63, 0)
            finished += 0 if bits & 0x0F else body[0] * (last - first + 1)
            tables = (0x10 | choice & 0x0F if last else choice >> 4 for choice in body[2:-3:2])
            uncoded = last == 0 and bits >> 4  # a further bit of each block's mean
            if not uncoded and _HOLE in segment.scan and not all(flat.get(table) for table in tables):
                return True
        return finished < 64 * self.shape[2]

    def _checked(self) -> "Stream":
        markers = [segment.marker for segment in self.segments]
        if sum(marker in _FRAMES for marker in markers) != 1 or not 0 < markers.count(_SOS) <= _MOST_SCANS:
            raise ValueError("its frame or scans are missing or repeated")
        check_pixels(self.shape[0] * self.shape[1])
        stream = Stream(self.segments[: len(markers) - markers[::-1].index(_SOS)])
        return stream.ending_in(stream.last_scan.rstrip(b"\xff"))  # fill bytes
