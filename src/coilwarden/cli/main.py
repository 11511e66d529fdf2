"""The `coilwarden` command. Each subcommand calls the public function of the same name."""

import logging
import os
import signal
import sys
from typing import Annotated, Any

import typer

import coilwarden
from coilwarden.base.errors import InputError
from coilwarden.base.garbage import collect_garbage_rarely
from coilwarden.cli import plant, printing, progress, research

BAD_INPUT = 2
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_COMMANDS: dict[str, Any] = {
    "On a plant": (plant.demo, plant.learn, plant.detect, plant.watch, plant.dashboard, plant.extract, plant.info),
    "With labelled data": (research.train, research.evaluate, research.reproduce),
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        printing.say(f"coilwarden {coilwarden.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A passive intrusion detector for industrial networks."""


def main() -> None:
    log = logging.getLogger("coilwarden")
    log.handlers = [progress.ProgressHandler()]
    log.propagate = False
    log.setLevel(logging.DEBUG)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    if sys.argv[1:2] not in (["demo"], ["train"], ["evaluate"], ["reproduce"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and only training has work for them
    collect_garbage_rarely()
    try:
        app(prog_name="coilwarden")
    except (InputError, OSError) as error:
        progress.tell(f"Error: {_cause(error)}")
        sys.exit(BAD_INPUT)
    finally:
        progress.status_line.clear()


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
