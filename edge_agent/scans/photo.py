"""The one reader of photos, for training and serving alike."""

import io
import warnings
from contextlib import suppress
from itertools import islice

import numpy as np
from PIL import ExifTags, Image, ImageSequence, MpoImagePlugin, UnidentifiedImageError

from edge_agent.errors import Rejected
from edge_agent.scans.finding import is_dicom
from edge_agent.scans.jpeg import read_jpeg
from edge_agent.scans.pixels import SEVERAL, TOO_LARGE, check_pixels
from edge_agent.scans.pixels import Pixels as Pixels
from edge_agent.scans.raster import read_raster

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")

# EXIF orientation to: mirror first?, then quarter turns anticlockwise.
_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}
_MOST_PREVIEWS = 8

# Pillow warns of broken metadata, which is ignored, and of sizes that are refused here.
warnings.filterwarnings("ignore", module=r"PIL\.", category=UserWarning)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_photo(content: bytes, least_side: int) -> tuple[Pixels, int]:
    """Upright 8-bit RGB pixels, and by how many times they were reduced.

    A JPEG is decoded at a half, a quarter or an eighth where its shorter side stays at `least_side` or more.
    """
    if is_dicom(content):
        from edge_agent.scans.dicom_photo import read_dicom_photo

        return read_dicom_photo(content, least_side)
    try:
        if content.startswith(b"\xff\xd8"):
            pixels, reduction = read_jpeg(content, least_side)
            mirror, turns = _jpeg_orientation(content)
        else:
            with Image.open(io.BytesIO(content), formats=FORMATS) as image:
                check_pixels(image.width * image.height)
                _require_one_picture(image)
                pixels, reduction = read_raster(content, image), 1
                mirror, turns = _orientation(image)
    except Rejected:
        raise
    except Image.DecompressionBombError as error:
        raise Rejected(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise Rejected(
            "The file is not a JPEG, PNG, TIFF, BMP, WebP or DICOM image, or its start is damaged. "
            "Export the photo from the camera again."
        ) from error
    except Exception as error:  # the decoders raise many kinds of error on damaged files
        raise Rejected(f"The image is cut short or damaged ({error}). Export it again.") from error
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, turns)), reduction


def _orientation(image: Image.Image) -> tuple[bool, int]:
    try:
        return _UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # missing or broken EXIF spoils no picture
        return False, 0


def _jpeg_orientation(content: bytes) -> tuple[bool, int]:
    """Also refuses a multi-picture file whose further pictures are more than previews."""
    try:
        image = Image.open(io.BytesIO(content), formats=["JPEG"])
    except OSError:  # the picture has decoded, so only its metadata is at fault
        return False, 0
    orientation = _orientation(image)
    if isinstance(image, MpoImagePlugin.MpoImageFile) and _has_second_photo(image):
        raise Rejected(SEVERAL)
    return orientation


def _has_second_photo(image: MpoImagePlugin.MpoImageFile) -> bool:
    """A further picture that is as large as the first, and is neither a preview nor a copy of it."""
    size, listing = image.size, image.mpinfo
    assert listing is not None
    with suppress(OSError, ValueError, SyntaxError):  # editors drop the further pictures, and keep their list
        for number, entry in enumerate(listing[0xB002][1:_MOST_PREVIEWS], start=1):
            image.seek(number)
            if image.size == size and "Thumbnail" not in entry["Attribute"]["MPType"]:
                other = hash(image.tobytes())
                image.seek(0)
                if other != hash(image.tobytes()):
                    return True
    return False


def _require_one_picture(image: Image.Image) -> None:
    """A TIFF's further pages may be previews: marked as such, or of half the size or less."""
    if image.format != "TIFF":
        if getattr(image, "is_animated", False):
            raise Rejected(SEVERAL)
        return
    width = image.width
    for number, page in enumerate(islice(ImageSequence.Iterator(image), 1, None)):
        marked = page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1
        if number == _MOST_PREVIEWS or not (page.width < width if marked else 2 * page.width <= width):
            raise Rejected(SEVERAL)
    image.seek(0)
