"""The dunes scene: dry grass, buttes and dead trees."""

from ..plants import generate_shrub, generate_tussock
from ..rocks import generate_boulder, generate_butte, generate_pebble
from ..scattering import ScatterLayer
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_dead_tree

SCENE = SceneDefinition(
    sun_angles=(-66, 38),
    camera_height=1.8,
    max_kilobytes=420,
    layer_settings=LayerSettings(
        sunrise_azimuth=49, skyline_gap_depth=0.55, fog_distance=400, puddle_scale=0.3
    ),
    scatter_layers=[
        ScatterLayer(generate_tussock, (0.4, 1.1), 0, 0.4, (5, 320)),
        ScatterLayer(
            generate_tussock, fixed_instances=[(-48, 6, 0.7), (-55, 7, 0.5), (-128, 5, 0.6), (-97, 7, 0.8)]
        ),
        ScatterLayer(
            generate_tussock, fixed_instances=[(-104, 8, 0.5), (-160, 9, 0.8), (-20, 11, 0.6), (-77, 13, 0.9)]
        ),
        ScatterLayer(
            generate_butte, fixed_instances=[(112, 250, 62), (126, 215, 36), (101, 205, 22), (141, 420, 70)]
        ),
        ScatterLayer(
            generate_boulder, fixed_instances=[(112, 160, 9), (119, 165, 5), (104, 172, 6), (84, 104, 4)]
        ),
        ScatterLayer(generate_shrub, (0.6, 2.2), 1, 0.006, (30, 900), (1.7, 1, 1.7)),
        ScatterLayer(generate_pebble, (0.2, 0.7), 2, 0.02, (20, 200)),
        ScatterLayer(generate_dead_tree, (5, 10), 3, 0.0005, (50, 400)),
        ScatterLayer(generate_dead_tree, fixed_instances=[(66, 68, 11), (92, 58, 9), (104, 85, 10)]),
    ],
)
