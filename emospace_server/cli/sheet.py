"""`emospace sheet`: render a contact sheet of one scene in several moods."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from emospace_server.cli import app
from emospace_server.cli.atmosphere_options import AtmosphereOption, join_atmosphere_options
from emospace_server.cli.options import add_model_options, create_file_option, prompt_for_model
from emospace_server.cli.projection_options import FovOption, ProjectionOption
from emospace_server.core.config import RenderConfig
from emospace_server.utils.files import check_outputs_not_inputs, write_file_atomic


@app.command("sheet")
@add_model_options
def render_contact_sheet(
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="A .png, .jpg or .webp file.")
    ],
    scene: Annotated[str, typer.Argument(help="The place.")] = "",
    over: Annotated[
        Literal["emotions", "intensities", "plane"],
        typer.Option(case_sensitive=False, help="What varies; the plane is valence by arousal."),
    ] = "emotions",
    emotion: Annotated[
        list[str] | None, typer.Option(show_default="the eight parents", help="A mood; repeat it for more.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(show_default="4 intensities; a plane of 5 by 5", help="From 2 to 16.")
    ] = None,
    atmosphere: AtmosphereOption = None,
    image: Annotated[Path | None, create_file_option("Your own panorama or photo to start from.")] = None,
    projection: ProjectionOption = None,
    fov: FovOption = None,
    intensity: Annotated[float, typer.Option(help="From 0 to 1.5, unless it is what varies.")] = 1.0,
    seed: Annotated[int, typer.Option(help="As in generate.")] = 0,
    full_sphere: Annotated[bool, typer.Option("--full-sphere", help="Show whole spheres.")] = False,
    *,
    config: RenderConfig,
) -> None:
    """Make a contact sheet of one scene, to compare moods at a glance."""
    from emospace_server.api.model import Model
    from emospace_server.panorama.encoding import encode_image, get_output_suffix
    from emospace_server.panorama.layout import replace_override_hint

    suffix = get_output_suffix(output)
    check_outputs_not_inputs(filter(None, (image, config.control)), [output])
    model = Model(prompt_for_model(config))
    options = {"intensity": intensity, "seed": seed, "full_sphere": full_sphere}
    contact_sheet = model.sheet(
        scene,
        over,
        emotion or (),
        steps=steps,
        image=image,
        progress=True,
        projection=projection,
        fov=fov,
        atmosphere=join_atmosphere_options(atmosphere),
        **options,
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomic(output, encode_image(contact_sheet, suffix))
    typer.echo(
        "\n".join(
            [
                f"Model: {model.renderer.info.description}.",
                *replace_override_hint(contact_sheet.info["notes"]),
                f"Wrote {output}",
            ]
        )
    )
