"""Normalised text and its hashed character trigrams, for a whole batch of texts at once."""

import sys
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import sparse

CHUNK_ROWS = 1 << 10  # Small enough for the processor's cache, and for a row and a column to share 32 bits.

_UNSEEN, _DROPPED, _END, _SPACE = 0, 1, 2, 32
_STROKED = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "ŧ": "t",
    "\N{LATIN SMALL LETTER DOTLESS I}": "i",
}
# Marks that writers often leave out. The marks of Indic scripts, Thai and Japanese spell a word, and stay.
_ACCENTS = (range(0x300, 0x700), range(0x1AB0, 0x1B00), range(0x1DC0, 0x2100), range(0xFE00, 0xFE30))
_FOLDED = np.zeros(sys.maxunicode + 1, np.uint32)
"""What each code point becomes, filled in as they are met."""


def normalise(texts: Sequence[str]) -> list[str]:
    """Each text as lower-case words without accents or punctuation, with one space between them.

    >>> normalise(["  Café-Müller, STRASSE ", "?!"])
    ['cafe muller strasse', '']
    """
    codes = _folded(texts)
    codes = codes[codes != _DROPPED]
    # First each space that follows no letter goes, then each that ends a text.
    codes = codes[1:][(codes[1:] != _SPACE) | (codes[:-1] > _SPACE)]
    joined = codes.tobytes().decode("utf-32-le").replace(" " + chr(_END), chr(_END))
    return unicodedata.normalize("NFC", joined).split(chr(_END))[:-1]


def hash_trigrams(texts: Sequence[str], width: int, spaces: bool = False) -> sparse.csr_array:
    """Texts x width: how often each hashed trigram occurs in the normalised text.

    Each character is the middle of one trigram. Spaces count only if asked for, so that "NP-FH100",
    "NP FH100" and "npfh100" agree. The hash is part of the model file's format, and must never change.
    """
    parts = []
    for start in range(0, max(len(texts), 1), CHUNK_ROWS):
        chunk = texts[start : start + CHUNK_ROWS]
        lengths, columns = trigram_columns(chunk, width, spaces)
        rows = np.arange(len(chunk))
        parts.append(sum_trigrams(rows, np.ones(len(chunk)), lengths, columns, (len(chunk), width)))
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def trigram_columns(texts: Sequence[str], width: int, spaces: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """How many trigrams each text has, and the columns of them all, end to end."""
    codes = _folded(normalise(texts) if spaces else texts)
    if not spaces:
        codes = codes[(codes > _SPACE) | (codes == _END)]
    ends = codes == _END
    hashed = codes[:-2] * np.uint32(0x9E3779B1)
    hashed += codes[1:-1] * np.uint32(0x85EBCA77)
    hashed += codes[2:] * np.uint32(0xC2B2AE3D)
    hashed = hashed[~ends[1:-1]]
    hashed ^= hashed >> 15
    hashed *= np.uint32(0x2C1B3C6D)
    hashed >>= 8
    return np.diff(np.flatnonzero(ends)) - 1, hashed - hashed // np.uint32(width) * np.uint32(width)


def sum_trigrams(
    rows: np.ndarray, weights: np.ndarray, lengths: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Adds each text's weight to its row, once for each of its trigrams. The shape has under 2**32 cells."""
    count, width = shape
    # Sorting cells and weights as one number is several times quicker than sorting one by the other.
    packed = np.empty((len(columns), 2), "<u4")
    packed[:, 0] = weights.astype(np.float32).view(np.uint32).repeat(lengths)
    packed[:, 1] = (rows * width).astype(np.uint32).repeat(lengths) + columns
    packed.view("<u8").sort(axis=0)
    cells = packed[:, 1].copy()
    first = np.ones(len(cells), bool)
    np.not_equal(cells[1:], cells[:-1], out=first[1:])
    values = packed[:, 0].view("<f4")
    firsts, repeats = np.flatnonzero(first), np.flatnonzero(~first)
    sums, cells = values.take(firsts), cells.take(firsts)
    np.add.at(sums, repeats - np.arange(1, len(repeats) + 1), values.take(repeats))
    starts = cells.searchsorted(np.arange(count + 1, dtype=np.uint32) * np.uint32(width)).astype(np.int32)
    cells -= cells // np.uint32(width) * np.uint32(width)
    matrix = sparse.csr_array((sums, cells.view(np.int32), starts), shape)
    matrix.has_canonical_format = True
    return matrix


def _folded(texts: Sequence[str]) -> np.ndarray:
    """The code points of all texts as they count, with an end mark before and after each text."""
    joined = " ".join(["", *texts, ""])
    if joined.isascii():
        points = np.frombuffer(joined.encode(), np.uint8)
    else:
        texts = [text if text.isascii() else _decomposed(text) for text in texts]
        points = np.frombuffer(" ".join(["", *texts, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
    codes = _FOLDED.take(points)
    if codes.min() == _UNSEEN:
        unseen = np.unique(points[codes == _UNSEEN])
        _FOLDED[unseen] = list(map(_fold, map(chr, unseen.tolist())))
        codes = _FOLDED.take(points)
    codes[0] = codes[np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)] = _END
    return codes


def _decomposed(text: str) -> str:
    # The trade mark sign would otherwise become the letters "tm".
    text = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    return text.replace("æ", "ae").replace("œ", "oe")


def _fold(character: str) -> int:
    kind = unicodedata.category(character)
    if kind == "Nd":
        return ord("0") + unicodedata.decimal(character)
    if kind == "Cf" or character in "'\N{RIGHT SINGLE QUOTATION MARK}\N{ARABIC TATWEEL}":
        return _DROPPED
    if kind[0] == "M" and any(ord(character) in block for block in _ACCENTS):
        return _DROPPED
    return ord(_STROKED.get(character, character.lower()[0])) if kind[0] in "LMN" else _SPACE
