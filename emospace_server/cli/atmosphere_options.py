"""The `--atmosphere` option of the commands that render."""

from typing import Annotated

import typer

from emospace_server.atmosphere import format_parameter_ranges

AtmosphereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE,...",
        show_default="from the mood and the words",
        help='Pin parameters of the atmosphere model, such as "fog=0.8,sun_elevation=5". '
        f'"fog=auto" unpins one, and "auto" all. Parameters: {format_parameter_ranges()}.',
    ),
]


def join_atmosphere_options(values: list[str] | None) -> str | None:
    """Return the values of a repeated `--atmosphere` as one text, or None if there are none."""
    return ";".join(values) if values else None
