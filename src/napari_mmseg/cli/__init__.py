"""The `mmseg` command."""

import glob
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated

import typer

from napari_mmseg.batch.run import describe
from napari_mmseg.cli.evaluate import evaluate
from napari_mmseg.cli.segment import segment
from napari_mmseg.cli.view import view

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(view)
app.command()(segment)
app.command()(evaluate)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Segment images into their classes, with no training, threshold or class count to give."""
    if version:
        from importlib.metadata import version as version_of

        typer.echo(f"napari-mmseg {version_of('napari-mmseg')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. What a user can put right is one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe or a file gets a code page, which lacks π and many letters of file names.
        sys.stdout.reconfigure(errors="backslashreplace")
    # The decoders' remarks on files that they read correctly are of no use to users.
    for name in ("imagecodecs", "liffile", "nibabel", "pydicom", "tifffile"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # These two print tracebacks about a lost cluster, which is reported in one line anyway.
    for name in ("distributed.client", "asyncio"):
        logging.getLogger(name).disabled = True
    if arguments is None and sys.platform == "win32":
        arguments = list(_expanded(sys.argv[1:]))
    try:
        return app(arguments, prog_name="mmseg", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = " ".join(error.format_message().split()), error.exit_code
    except (ValueError, OSError, MemoryError) as error:
        message, status = describe(error), 1
    print(f"mmseg: {message}", file=sys.stderr)
    return status


def _expanded(arguments: Sequence[str]) -> Iterator[str]:
    """Expand wildcards and ~, which the shells of Windows leave to the program.

    typer would also turn the pattern "*" into a list of files, and take the brackets in a name for a wildcard.
    """
    for before, argument in pairwise(["", *arguments]):
        if before == "--pattern":
            yield argument
        else:
            path = os.path.expanduser(argument)  # noqa: PTH111 (most arguments are not paths)
            yield from sorted(glob.glob(path.replace("[", "[[]"), recursive=True)) or [path]  # noqa: PTH207
