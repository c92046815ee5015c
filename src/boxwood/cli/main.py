"""The `boxwood` command. Each verb imports what it needs when it runs, which keeps `--help` quick."""

import gc
import sys

import typer

from boxwood.cli.cache import cache
from boxwood.cli.check import check
from boxwood.cli.convert import convert
from boxwood.cli.evaluate import evaluate
from boxwood.cli.explain import explain
from boxwood.cli.export import export
from boxwood.cli.predict import predict
from boxwood.cli.train import train
from boxwood.errors import BoxwoodError

app = typer.Typer(
    help="Train an object detector on a few hundred pictures, on a CPU, in a minute or two.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (train, predict, evaluate, check, convert, export, explain, cache):
    app.command()(command)


def main() -> None:
    try:
        app()
    except BoxwoodError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:  # an install for prediction leaves out what training needs
        print(f"Error: This needs {error.name}. Install Boxwood with all its dependencies.", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # else Python spends a second on torch's objects as it exits
