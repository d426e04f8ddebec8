"""`emospace batch`: render one panorama for each row of a CSV file."""

from pathlib import Path
from typing import Annotated

import typer

from emospace_server.cli import app
from emospace_server.cli.atmosphere_options import AtmosphereOption, join_atmosphere_options
from emospace_server.cli.options import add_model_options, prompt_for_model
from emospace_server.core.config import RenderConfig


@app.command("batch")
@add_model_options
def render_batch(
    table: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="CSV with a column emotion, and any of scene, image, intensity, seed, atmosphere, name.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", file_okay=False, help="A folder.")],
    atmosphere: AtmosphereOption = None,
    *,
    config: RenderConfig,
) -> None:
    """Make a panorama for each row of a table. Run it again to go on where it stopped."""
    from emospace_server.api.model import Model

    model = Model(prompt_for_model(config))
    results = model.batch(table, output, atmosphere=join_atmosphere_options(atmosphere))
    for result in results:
        if not result.skipped:
            typer.echo(" ".join([f"{result.path.name}:", *result.notes]))
    skipped_count = sum(result.skipped for result in results)
    typer.echo(f"Model: {model.renderer.info.description}.")
    typer.echo(
        f"Made {len(results) - skipped_count} with {model.renderer.info.model_id}, "
        f"and kept {skipped_count} already made, in {output}"
    )
