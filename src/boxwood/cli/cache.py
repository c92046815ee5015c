"""`boxwood cache`."""

from typing import Annotated

from typer import Option

from boxwood.cli.options import Json
from boxwood.cli.printing import show


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty it. Models and backbones are not touched.")] = False,
    as_json: Json = False,
) -> None:
    """Show or clear the features that are kept between runs."""
    import msgspec

    from boxwood.api.cache import cache_use

    use = cache_use(clear=clear)
    if as_json:
        show(msgspec.json.encode(use).decode())
        return
    show(use.folder + (f": freed {use.freed / 1e6:,.0f} MB" if clear else ""))
    for name, holding in use.holds.items():
        show(f"  {name:<10}{holding.entries:>9,} files {holding.bytes / 1e6:>9,.1f} MB")
    show(f"It may grow to {use.limit / 1e9:.3g} GB: BOXWOOD_CACHE_GB, or half of the free disk.")
