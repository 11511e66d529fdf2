"""Options that several commands share, and the configuration file."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.files import CONFIG_FILE


def _apply_config(context: typer.Context, path: Path | None) -> None:
    """Top-level keys serve every command that has the option; a table such as [train] serves one."""
    if path is None:
        return
    context.call_on_close(partial(CONFIG_FILE.reset, CONFIG_FILE.set(path)))
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    commands: dict[str, Any] = context.find_root().command.commands  # type: ignore[attr-defined]
    options = {
        name: {flag[2:]: option for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in commands.items()
    }
    every_option = {flag for own in options.values() for flag in own}
    own, defaults = options[str(context.info_name)], {}
    section = config.get(str(context.info_name), {})
    shared = {key: value for key, value in config.items() if not (key in commands and isinstance(value, dict))}
    for known, settings in ((every_option, shared), (set(own), section if isinstance(section, dict) else {})):
        for key, value in settings.items():
            flag = key.lower().replace("_", "-")
            if flag not in known or isinstance(value, dict):
                raise InputError(f"{path}: {key!r} is not an option here.{suggestion(flag, known)}")
            if option := own.get(flag):
                values = [str(each) for each in (value if isinstance(value, list) else [value])]
                if len(values) != 1 and not option.multiple:
                    raise InputError(f"{path}: {key!r} takes one value.")
                defaults[option.name] = values if option.multiple else values[0]
    context.default_map = defaults


def _column_option(metavar: str | None, text: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, rich_help_panel="Columns (known data sets need none of these)"
    )


def _capture_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Captures")


def _alert_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Alerts")


def duration_option(text: str) -> Any:
    return typer.Option(metavar="DURATION", help=text)


def given(arguments: dict[str, Any], *left_out: str) -> dict[str, Any]:
    """A command's arguments, for the function of the same name, which has the defaults."""
    return {name: value for name, value in arguments.items() if name not in ("config", *left_out) and value is not None}


def file_option(text: str, *flags: str, metavar: str = "FILE") -> Any:
    return typer.Option(*flags, metavar=metavar, help=text)


Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", is_eager=True, callback=_apply_config, help="A TOML file holding any option."),
]
Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="Captures or tables: files, archives or folders; - is standard input."),
]
Output = Annotated[Path, file_option("The model file to write.", "--output", "-o", metavar="MODEL")]
Models = Annotated[
    list[Path] | None,
    file_option("A baseline, a classifier, or 'packaged'. Repeatable.", "--model", "-m", metavar="MODEL"),
]
Port = Annotated[
    list[str] | None, _capture_option("PROTOCOL=N", "Decode another port too, as in modbus=5020. Repeatable.")
]
Labels = Annotated[Path | None, _capture_option("FILE", "Labels by frame, or by time window and address.")]
Records = Annotated[str | None, _capture_option("KIND", "messages (the default, where there are any) or flows.")]
Dialect = Annotated[str | None, _capture_option("NAME", "The rules for flows: corrected (the default) or 2017.")]
Tags = Annotated[Path | None, _capture_option("FILE", "Names, types and limits of devices and points, as CSV.")]
Alerts = Annotated[Path | None, _alert_option("FILE", "Write a line for each incident.")]
Format = Annotated[str | None, _alert_option("NAME", "text, eve, ecs or cef. Text by default; eve for a .json file.")]
MinSeverity = Annotated[str, _alert_option("LEVEL", "The least that is an alert: low, medium, high or critical.")]
Allow = Annotated[Path | None, _alert_option("FILE", "An allow-list, as TOML.")]
Rules = Annotated[Path | None, _alert_option("FILE", "Alerts of your own, as TOML.")]
Listen = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Serve the dashboard here, such as 8502 or HOST:PORT.")
]
TokenFile = Annotated[Path | None, file_option("The dashboard's token. On loopback, one is made by default.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Label = Annotated[str | None, _column_option("COL", "The column with each row's class.")]
Normal = Annotated[list[str] | None, _column_option("VALUE", "A label that is no attack. Repeatable.")]
Unlabelled = Annotated[str | None, _column_option("VALUE", "A label that means the class is unknown.")]
Time = Annotated[str | None, _column_option("COL", "The column that orders the rows.")]
InOrder = Annotated[bool, _column_option(None, "The rows have no times, but follow each other.", "--in-order")]
Device = Annotated[list[str] | None, _column_option("COL", "A column that tells devices apart. Repeatable.")]
Ignore = Annotated[list[str] | None, _column_option("COL", "A column to leave out; * matches any text. Repeatable.")]
Binary = Annotated[bool, _column_option(None, "Merge all attacks into one class.", "--binary")]
FineLabels = Annotated[bool, _column_option(None, "Keep CICIDS labels apart, not in families.", "--fine-labels")]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="Most passes of a network over the data.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
FalseAlarmRate = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Set the threshold to flag this share of normal rows, such as 0.001."),
]
SPEC_HELP = (
    "hybrid, trees, paper, cnn, bilstm, mlp, lstm, baseline or FILE.py:FUNCTION, with settings as in paper,kernel=2."
)
