"""The `coilwarden` command. Each subcommand calls the public function of the same name."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Annotated, Any

import typer

import coilwarden
from coilwarden.base.errors import InputError
from coilwarden.cli import plant, printing, research

BAD_INPUT = 2
_NOT_IN_THE_BUNDLE = ("torch", "xgboost", "sklearn", "scipy", "matplotlib", "onnx")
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
    log.handlers, log.propagate = [printing.ProgressHandler()], False
    log.setLevel(logging.DEBUG)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    if sys.argv[1:2] not in (["demo"], ["train"], ["evaluate"], ["reproduce"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and only training has work for them
    gc.set_threshold(200_000, 20)  # imports make many objects, and next to no garbage
    atexit.register(gc.freeze)  # or the exit spends a fifth of a second looking for it
    try:
        app(prog_name="coilwarden")
    except (InputError, OSError) as error:
        about_file = isinstance(error, OSError) and error.filename
        printing.tell(f"Error: {error.filename}: {error.strerror}." if about_file else f"Error: {error}")  # type: ignore[union-attr]
        sys.exit(BAD_INPUT)
    except ModuleNotFoundError as error:
        if error.name not in _NOT_IN_THE_BUNDLE:
            raise
        printing.tell(f"Error: this needs {error.name}, which the sensor's bundle leaves out. Use a full installation.")
        sys.exit(BAD_INPUT)
