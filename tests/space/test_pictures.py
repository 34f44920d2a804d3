"""One picture, stored in many ways, gives the same pixels."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from neurofuzz import InputError
from neurofuzz.files.pictures import read_pages

DEEP = np.random.default_rng(0).integers(65536, size=(6, 10, 4)).astype(np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
RGB, ALPHA, GREY = DEEP[..., :3] / 65535, DEEP[..., 3:] / 65535, BYTES[..., :1] / 255
PALETTE = np.random.default_rng(1).integers(65536, size=(3, 256)).astype(np.uint16)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_of_a_tiff_and_a_png(tmp_path, orientation):
    image = Image.fromarray(BYTES[..., 0])
    image.getexif()[274] = orientation
    image.save(tmp_path / "a.png", exif=image.getexif())
    tifffile.imwrite(tmp_path / "a.tif", BYTES[..., 0], extratags=[(274, "H", 1, orientation)])
    for name in ("a.png", "a.tif"):
        (picture,) = read_pages(tmp_path / name)
        np.testing.assert_allclose(picture[..., 0] * 255, ImageOps.exif_transpose(image), atol=1e-4)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (DEEP[..., :3].transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (DEEP[..., :3], {"photometric": "rgb", "compression": "lzw", "predictor": True, "byteorder": ">"}, RGB),
        (DEEP[..., :3], {"photometric": "rgb", "tile": (16, 16), "bigtiff": True}, RGB),
        (DEEP, {"photometric": "rgb", "extrasamples": ["unassalpha"]}, RGB * ALPHA),
        (DEEP, {"photometric": "rgb", "extrasamples": ["assocalpha"]}, RGB),
        (DEEP, {"photometric": "separated"}, (1 - RGB) * (1 - ALPHA)),
        (DEEP[..., 0], {"photometric": "miniswhite"}, 1 - RGB[..., :1]),
        (DEEP[..., 0] >> 4, {"bitspersample": 12}, (DEEP[..., :1] >> 4) / 4095),
        (BYTES[..., 0] > 127, {"photometric": "miniswhite"}, BYTES[..., :1] <= 127),
        (BYTES[..., 0], {"photometric": "palette", "colormap": PALETTE}, PALETTE.T[BYTES[..., 0]] / 65535),
        (RGB, {"photometric": "rgb"}, RGB),
        (np.float32(BYTES[..., 0]), {}, GREY),
        (np.full((16, 16, 3), (255, 0, 0), np.uint8), {"compression": "jpeg"}, np.full((16, 16, 3), (1, 0, 0))),
    ],
)
def test_forms_of_tiff(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    (picture,) = read_pages(tmp_path / "a.tif")
    np.testing.assert_allclose(picture, expected, atol=0.01 if options.get("compression") == "jpeg" else 1e-6)


@pytest.mark.parametrize(
    ("channels", "expected"), [([0, 1, 2], RGB), ([0, 1, 2, 3], RGB * ALPHA), ([0, 3], RGB[..., :1] * ALPHA)]
)
def test_a_png_keeps_all_sixteen_bits(tmp_path, channels, expected):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(DEEP[..., channels])))
    np.testing.assert_allclose(next(read_pages(tmp_path / "a.png")), expected, atol=1e-6)


def test_a_thumbnail_is_no_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(BYTES[::2, ::2, 0], subfiletype=1)
        file.write(BYTES[..., 0])
    np.testing.assert_allclose(list(read_pages(tmp_path / "a.tif")), [GREY], atol=1e-6)


@pytest.mark.parametrize("values", [1.2 * GREY, GREY - 0.5, np.where(GREY > 0.5, np.nan, GREY)])
def test_a_picture_with_no_clear_scale_is_refused(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", np.float32(values[..., 0]))
    with pytest.raises(InputError, match=r"a\.tif.*black and white are unclear"):
        list(read_pages(tmp_path / "a.tif"))
