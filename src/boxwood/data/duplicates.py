"""Near-duplicate pictures: re-encoded, resized, flipped or turned copies, and frames of one video."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxwood.errors import BoxwoodError
from boxwood.images import open_preview
from boxwood.parallel import ordered_map

SIDE = 32  # of the thumbnail
WAVES = 16  # cosines kept along each axis
ALIKE = 0.9  # the correlation of two prints from which their pictures are near-duplicates
ALIKE_IN_GROUP = 0.8  # keeping two pictures together by mistake costs nothing
ALIKE_IN_SEQUENCE = 0.7  # suffices for pictures whose names follow each other, as frames' do
SEARCHES = 24

Prints = NDArray[np.float32]  # (N, WAVES, WAVES), each of length 1, or 0 for a blank picture
Watch = Callable[[float], None]
Pairs = NDArray[np.intp]  # (K, 2)

# What augmenting tools add to the name of the picture that they started from.
_AUGMENTED = re.compile(
    r"(\.rf\.[0-9a-f]+|[-_ ](aug|augmented|[hv]?flip|flipped|rot|rotated|copy)[-_ ]?\d*)+$", re.I
)


def fingerprints(paths: Sequence[Path], watch: Watch | None = None) -> tuple[Prints, dict[Path, str]]:
    """Each picture's coarse cosine transform, weighted so that fine detail counts as much as its lighting.

    Also what is wrong with each picture that cannot be decoded. Those, and absent ones, have blank prints.
    `watch` is told the fraction that is done, and may raise to stop the work.
    """
    pixels, faults = np.zeros((len(paths), SIDE, SIDE), dtype=np.uint8), {}

    def fill(at: int) -> None:
        try:
            if os.path.exists(paths[at]):  # a data set may be read for its labels alone
                pixels[at] = np.asarray(open_preview(paths[at]).resize((SIDE, SIDE), Image.Resampling.BOX))
        except BoxwoodError as error:
            faults[paths[at]] = str(error).removeprefix(f"{paths[at]} ")

    with closing(ordered_map(fill, range(len(paths)))) as filling:
        for done, _ in enumerate(filling, start=1):
            if watch:
                watch(done / len(paths))
    waves = np.arange(WAVES, dtype=np.float32)
    cosines = np.cos(np.pi * waves[:, None] * (np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    transforms = cosines @ pixels @ cosines.T * np.hypot(waves[:, None], waves)
    return _of_length_one(transforms, blank_below=100), faults


def exact_copies(paths: Iterable[Path], others: Iterable[Path]) -> set[Path]:
    """Those of `paths` with the very bytes of one of `others`. Only files of equal length are read."""
    sides = [{path: path.stat().st_size for path in side if os.path.exists(path)} for side in (paths, others)]
    shared = set(sides[0].values()).intersection(sides[1].values())
    ours, theirs = (
        {path: hashlib.sha256(path.read_bytes()).digest() for path, size in side.items() if size in shared}
        for side in sides
    )
    known = set(theirs.values())
    return {path for path, digest in ours.items() if digest in known}


def without_backdrop(prints: Prints) -> Prints:
    """What tells a fixed camera's pictures apart. A trace of their mean stays, so that copies still match."""
    return _of_length_one(prints - 0.9 * prints.mean(axis=0), blank_below=1e-6)


def alike_pairs(queries: Prints, table: Prints, alike: float = ALIKE) -> Pairs:
    """Indices of near-duplicates, a few for each query, in N log N time.

    The signs of a print's 64 coarsest terms form a code. Similar codes tend to sort next to each other, so
    each search sorts the table by its bits in another order and looks only beside each query's place.
    """
    if not len(queries) or not len(table):
        return np.zeros((0, 2), dtype=np.intp)
    found = []
    random = np.random.default_rng(0)
    table_bits = _bits(table)
    searches = []
    for _ in range(SEARCHES):
        order = random.permutation(64)
        codes = _codes(table_bits, order)
        ranks = codes.argsort()
        searches.append((order, codes[ranks], ranks))
    for view in _flips_and_turns(queries):
        bits, candidates = _bits(view), []
        for order, sorted_codes, ranks in searches:
            codes = _codes(bits, order)
            beside = (np.searchsorted(sorted_codes, codes)[:, None] + np.arange(-2, 3)).clip(
                0, len(table) - 1
            )
            rows, columns = np.nonzero(np.bitwise_count(sorted_codes[beside] ^ codes[:, None]) <= 14)
            candidates.append(rows * len(table) + ranks[beside[rows, columns]])
        pairs = np.column_stack(np.divmod(np.unique(np.concatenate(candidates)), len(table)))
        for part in np.split(pairs, range(4096, len(pairs), 4096)):
            found.append(part[_correlations(view[part[:, 0]], table[part[:, 1]]) >= alike])
    return np.unique(np.concatenate(found), axis=0)


def groups_of(paths: Sequence[Path], prints: Prints) -> list[list[int]]:
    """Indices of pictures that must stay on one side of a split: near-duplicates, and theirs in turn."""
    links = alike_pairs(prints, prints, ALIKE_IN_GROUP).tolist()
    numbered = [re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path)) for path in paths]
    in_order = np.argsort(np.array(numbered, dtype=object))
    neighbours = np.column_stack([in_order[:-1], in_order[1:]])
    links += neighbours[
        _correlations(prints[in_order[:-1]], prints[in_order[1:]]) >= ALIKE_IN_SEQUENCE
    ].tolist()
    sources: dict[tuple[Path, str], int] = {}
    links += [
        (at, sources.setdefault((p.parent, _AUGMENTED.sub("", p.stem)), at)) for at, p in enumerate(paths)
    ]

    groups = [[index] for index in range(len(paths))]
    for first, second in links:
        if groups[first] is not groups[second]:
            small, large = sorted((groups[first], groups[second]), key=len)
            large += small
            for index in small:
                groups[index] = large
    return list({id(group): group for group in groups}.values())


def _of_length_one(prints: Prints, blank_below: float) -> Prints:
    lengths = np.linalg.norm(prints, axis=(1, 2), keepdims=True)
    scaled: Prints = np.divide(prints, lengths, out=np.zeros_like(prints), where=lengths > blank_below)
    return scaled


def _flips_and_turns(prints: Prints) -> Iterator[Prints]:
    """Mirroring a picture negates its odd cosines, and transposing it transposes them."""
    same, mirrored = np.ones(WAVES, dtype=np.float32), np.resize(np.array([1, -1], dtype=np.float32), WAVES)
    signs = [np.outer(rows, columns) for rows in (same, mirrored) for columns in (same, mirrored)]
    return (view * sign for view in (prints, prints.transpose(0, 2, 1)) for sign in signs)


def _bits(prints: Prints) -> NDArray[np.bool_]:
    return (prints[:, :8, :8] > 1e-3).reshape(-1, 64)


def _codes(bits: NDArray[np.bool_], order: NDArray[np.int64]) -> NDArray[np.uint64]:
    return np.packbits(bits.take(order, axis=1)).view(np.uint64)


def _correlations(first: Prints, second: Prints) -> NDArray[np.float32]:
    correlations: NDArray[np.float32] = np.einsum("nij,nij->n", first, second)
    return correlations
