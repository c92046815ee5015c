"""`boxwood cache`."""

import msgspec

from boxwood.cache import SHELVES, open_cache
from boxwood.errors import BoxwoodError


class Holding(msgspec.Struct):
    entries: int
    bytes: int


class CacheUse(msgspec.Struct):
    folder: str
    limit: int  # bytes
    holds: dict[str, Holding]
    freed: int  # bytes


def cache_use(*, clear: bool = False) -> CacheUse:
    """What the cache holds, after emptying it if `clear`. Downloaded backbones are no part of it."""
    cache = open_cache()
    try:
        freed = cache.clear() if clear else 0
    except OSError as error:
        raise BoxwoodError(
            f"Cannot remove {error.filename}: {error.strerror}. Check its permissions."
        ) from error
    shelves = {shelf or "models": cache.entries(shelf) for shelf in (*SHELVES, "")}
    holds = {name: Holding(len(held), sum(entry.size for entry in held)) for name, held in shelves.items()}
    return CacheUse(str(cache.folder), int(cache.limit()), holds, freed)
