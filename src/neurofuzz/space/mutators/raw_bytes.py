"""Byte mutators: bit flips, special values and splices, on raw tensors and on encoded files."""

import io
import zlib

import numpy as np
from PIL import Image

from neurofuzz.space.inputs import Input, file_bytes, file_row

Rng = np.random.Generator
_SPECIAL_FLOATS = np.array([0, -0.0, 1, -1, 1e-45, 1e-38, 3.4e38, -3.4e38, np.nan, np.inf, -np.inf], np.float32)
_SPECIAL_BYTES = (b"\0", b"\xff", b"\x7f", b"\x80", b"\0\0", b"\xff\xff", b"\0\0\0\0", b"\x7f\xff\xff\xff")
_PNG = b"\x89PNG\r\n\x1a\n"
_HEADER_BYTES = 64
_MODES = {"PNG": ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"), "JPEG": ("L", "RGB", "CMYK")}


def mutate(rows: np.ndarray, donors: np.ndarray, each: Input, rng: Rng) -> np.ndarray:
    """Flips bits, writes special values, or splices in part of a donor. The result must be projected into the space."""
    if each.encoded:
        files = (_mutate_file(file_bytes(row), file_bytes(donor), rng) for row, donor in zip(rows, donors, strict=True))
        return np.stack([file_row(content, each.size) for content in files])
    count, kind = len(rows), rng.integers(3, size=(len(rows), 1))
    touched = np.arange(count)[:, None], rng.integers(each.size, size=(count, min(8, 1 + each.size // 4)))
    # The bits that are flipped are those of the type that the model takes.
    stored = rows[touched].astype(each.dtype if each.dtype.kind != "b" else np.uint8)
    bits = stored.view(f"u{stored.itemsize}")
    bits ^= np.ones_like(bits) << rng.integers(8 * stored.itemsize, size=bits.shape).astype(bits.dtype)
    result = rows.copy()
    with np.errstate(all="ignore"):
        changed = np.where(kind == 0, stored.astype(np.float32), rng.choice(_SPECIAL_FLOATS, stored.shape))
    result[touched] = np.where(kind == 2, rows[touched], changed)
    for row in np.flatnonzero(kind == 2):
        length = max(1, int(each.size ** rng.random()))
        source, place = rng.integers(each.size - length + 1, size=2)
        result[row, place : place + length] = donors[row, source : source + length]
    return result


def _mutate_file(content: bytes, donor: bytes, rng: Rng) -> bytes:
    data = bytearray(content or b"\0")
    # Sizes and modes are in the header, and most faults of decoders are about those.
    place = int(rng.integers(min(len(data), _HEADER_BYTES) if rng.random() < 0.5 else len(data)))
    length = max(1, int(len(data) ** rng.random()))
    match rng.integers(6):
        case 0:
            data[place] ^= 1 << int(rng.integers(8))
        case 1:
            special = _SPECIAL_BYTES[rng.integers(len(_SPECIAL_BYTES))]
            data[place : place + len(special)] = special
        case 2:
            source = int(rng.integers(len(donor) + 1))
            data[place : place + length * int(rng.integers(2))] = donor[source : source + length]
        case 3:
            del data[place : place + length]
        case 4:
            del data[place:]
        case _:
            return _saved_otherwise(content, rng)
    return _with_checksums(data) if data.startswith(_PNG) and rng.random() < 0.8 else bytes(data)


def _with_checksums(png: bytearray) -> bytes:
    """Corrects a PNG's checksums, since a decoder would stop at a wrong one before it reached the mutation."""
    start = len(_PNG)
    while (end := start + 8 + int.from_bytes(png[start : start + 4])) + 4 <= len(png):
        png[end : end + 4] = zlib.crc32(png[start + 4 : end]).to_bytes(4)
        start = end + 4
    return bytes(png)


def _saved_otherwise(content: bytes, rng: Rng) -> bytes:
    """A valid file of the same format, in an unusual size or colour mode. The old one is never decoded."""
    kind = "PNG" if content.startswith(_PNG) else "JPEG"
    height, width = (int(64 ** rng.random()) for _ in range(2))
    pixels = rng.integers(256, size=(rng.choice([1, 4]), rng.choice([1, 4]), 3), dtype=np.uint8) * rng.integers(2)
    picture = Image.fromarray(pixels.astype(np.uint8)).resize((width, height))
    mode, buffer = str(rng.choice(_MODES[kind])), io.BytesIO()
    (picture.convert("L") if mode == "I;16" else picture).convert(mode).save(buffer, kind)
    return buffer.getvalue()
