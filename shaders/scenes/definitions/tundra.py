"""The tundra scene: snow-covered spruces, icebergs and cabins."""

from collections.abc import Iterator

from numpy.random import Generator

from ..geometry import FloatArray
from ..lamps import Lamp, create_lantern
from ..plants import generate_tussock
from ..primitives import merge_meshes
from ..rocks import generate_boulder
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..structures import build_house, build_rowboat
from ..trees import generate_snowy_spruce

RED_COLOR = (0.19, 0.03, 0.024)
OCHER_COLOR = (0.36, 0.2, 0.04)
WHITE_COLOR = (0.5, 0.5, 0.48)
SNOW_COLOR = (0.385, 0.42, 0.485)
CABINS = [  # azimuth in degrees, distance, yaw in degrees, wall color
    (-58, 46, -95, RED_COLOR),
    (-76, 56, -50, OCHER_COLOR),
    (-99, 34, -130, RED_COLOR),
    (163, 34, 130, RED_COLOR),
]


def generate_iceberg(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate three sharp peaks on a wide base."""
    base = generate_boulder(rng, 2 * triangle_budget, 60, (0.95, 0.3, 0.7))
    peaks = [
        merge_meshes(
            [generate_boulder(rng, triangle_budget, 80, (0.36, height, 0.3))],
            rng.normal(0, 0.27, 3) * [1, 0, 0.6],
            *rng.normal(0, 12, 3),
        )
        for height in (0.95, 0.6, 0.45)
    ]
    mesh = merge_meshes([base, *peaks])
    mesh[..., 6:9] = 0.04  # tundra.glsl shades rock with this albedo as ice
    return mesh


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield four cabins and a boat."""
    for azimuth, distance, yaw, wall_color in CABINS:
        cabin = build_house(
            rng,
            (7.5, 2.9, 5),
            wall_color,
            SNOW_COLOR,
            WHITE_COLOR,
            has_siding=True,
            roof_color_variation=0.02,
        )
        yield merge_meshes([cabin], terrain.get_polar_point(azimuth, distance), yaw)
    yield merge_meshes(
        [build_rowboat(rng, (0.04, 0.1, 0.16), (0.2, 0.15, 0.1))],
        terrain.get_polar_point(118, 11),
        yaw=50,
        roll=12,
    )


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield a lantern in front of each cabin."""
    for azimuth, distance, *_ in CABINS:
        yield create_lantern(terrain.get_polar_point(azimuth + 3, distance - 5.5), 2, 9)


SCENE = SceneDefinition(
    sun_angles=(104, 36),
    camera_height=1.8,
    max_kilobytes=440,
    layer_settings=LayerSettings(
        sunrise_azimuth=57, skyline_gap_depth=0.6, fog_distance=400, puddle_scale=0, lamp_builder=build_lamps
    ),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(generate_snowy_spruce, (4, 13), 0, 0.014, (30, 800), (0.7, 0.7, 0.9)),
        ScatterLayer(generate_snowy_spruce, (7, 14), 0, 0.007, (800, 2000), (0.7, 0.7, 0.9)),
        ScatterLayer(
            generate_snowy_spruce,
            tint=(0.7, 0.7, 0.9),
            fixed_instances=[
                (-138, 21, 9),
                (-150, 27, 12),
                (-127, 25, 5),
                (140, 26, 8),
                (132, 33, 11),
                (-168, 17, 3),
            ],
        ),
        ScatterLayer(generate_tussock, (0.25, 0.6), 1, 1.6, (2.5, 70), (0.7, 0.62, 0.7)),
        ScatterLayer(generate_boulder, (0.3, 1.7), 2, 0.35, (4, 130)),
        ScatterLayer(generate_iceberg, (0.5, 3), 3, 0.0012, (40, 500), is_floating=True),
        ScatterLayer(generate_iceberg, (4, 22), 3, 0.00002, (300, 3500), is_floating=True),
        ScatterLayer(
            generate_iceberg,
            is_floating=True,
            fixed_instances=[(40, 130, 26), (-14, 240, 19), (72, 420, 60), (61, 75, 6), (14, 48, 2.5)],
        ),
    ],
)
