"""The `--projection` and `--fov` options of the commands that read an image."""

from typing import Annotated

import typer

from emospace_server.recipe import Projection

ProjectionOption = Annotated[
    Projection | None,
    typer.Option(case_sensitive=False, show_default="detected", help="The input image's projection."),
]
FovOption = Annotated[
    str | None,
    typer.Option(
        metavar="WIDTHxHEIGHT",
        show_default="detected",
        help="The degrees that the input image spans, such as 360x90, or the width alone.",
    ),
]
