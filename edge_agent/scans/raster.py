"""PNG, TIFF, BMP and WebP."""

import io

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from edge_agent.errors import Rejected
from edge_agent.scans.pixels import Pixels, to_8_bits

_Tag = ExifTags.Base


def read_raster(content: bytes, image: Image.Image) -> Pixels:
    """RGB pixels, with what is transparent made black. Only a TIFF comes out turned upright."""
    if image.mode in ("I", "F"):
        raise Rejected("The image has signed or 32-bit samples. Export it with 8 or 16 bits.")
    if image.format == "PNG":
        Image.open(io.BytesIO(content)).verify()  # decoding skips the checksums
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    bits = content[24] if image.format == "PNG" else max(tags.get(_Tag.BitsPerSample, (8,)))
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255, not scale them
        grey = to_8_bits(np.asarray(image), bits)
        image = Image.fromarray(~grey if tags.get(_Tag.PhotometricInterpretation) == 0 else grey)
    elif bits == 16 and image.mode in ("RGB", "RGBA"):
        if tags.get(_Tag.PlanarConfiguration) == 2:  # both Pillow and OpenCV scramble these
            raise Rejected("A 16-bit TIFF with separate colour planes cannot be read. Export it as a PNG.")
        image.load()  # Pillow notices damage that OpenCV passes over, but keeps only each sample's high byte
        image = _with_low_bytes(content, image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _with_low_bytes(content: bytes, image: Image.Image) -> Image.Image:
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("its 16-bit samples do not decode")
    deep = Image.fromarray(to_8_bits(samples[..., 2::-1]))
    if image.mode == "RGBA":
        alpha = samples[..., 3]
        deep.putalpha(Image.fromarray(to_8_bits(alpha, max(int(alpha.max()).bit_length(), 8))))
    return deep
