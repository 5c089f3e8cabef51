"""The one reader of photos, for training and serving alike."""

import io

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from edge_agent.errors import Rejected
from edge_agent.scans.finding import is_dicom

Pixels = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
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
_TOO_LARGE = f"The photo is over the limit of {MAX_PIXELS // 10**6} megapixels. Export it at a smaller size."


def read_photo(content: bytes, least_side: int) -> tuple[Pixels, int]:
    """Upright 8-bit RGB pixels, and by how many times they were reduced.

    A JPEG is decoded at a half, a quarter or an eighth where its shorter side stays at `least_side` or more.
    """
    if is_dicom(content):
        from edge_agent.scans.dicom_photo import read_dicom_photo

        return read_dicom_photo(content, least_side)
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Rejected(_TOO_LARGE)
            reduction = 1
            if image.format in ("JPEG", "MPO"):
                reduction = next((r for r in (8, 4, 2) if min(image.size) >= r * least_side), 1)
                pixels = _decode_jpeg(content, image, reduction)
            else:
                pixels = _to_rgb(image)
            mirror, turns = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1), (False, 0))
    except Rejected:
        raise
    except Image.DecompressionBombError as error:
        raise Rejected(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise Rejected(
            "The file is not a JPEG, PNG, TIFF, BMP, WebP or DICOM image, or its start is damaged. "
            "Export the photo from the camera again."
        ) from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files
        raise Rejected(f"The image is cut short or damaged ({error}). Export it again.") from error
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, turns)), reduction


def _decode_jpeg(content: bytes, image: Image.Image, reduction: int) -> Pixels:
    # Pillow and OpenCV fill in what is missing from a damaged JPEG; simplejpeg raises libjpeg's warnings.
    width, height = (-(-side // reduction) for side in image.size)
    cmyk = image.mode == "CMYK"
    pixels: Pixels = simplejpeg.decode_jpeg(
        content, "CMYK" if cmyk else "RGB", min_width=width, min_height=height, strict=True
    )
    # CMYK JPEGs store their inks inverted.
    return _to_rgb(Image.frombytes("CMYK", (width, height), (~pixels).tobytes())) if cmyk else pixels


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
