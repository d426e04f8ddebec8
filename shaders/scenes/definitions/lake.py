"""The lake scene: spruces, a meadow and shore rocks."""

from ..plants import generate_flower_heads, generate_grass, generate_shrub, generate_tussock
from ..rocks import generate_boulder, generate_pebble
from ..scattering import ScatterLayer
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_birch, generate_spruce

SCENE = SceneDefinition(
    sun_angles=(-108, 41),
    camera_height=2.0,
    max_kilobytes=700,
    layer_settings=LayerSettings(sunrise_azimuth=53, skyline_gap_depth=0.6, fog_distance=700),
    scatter_layers=[
        ScatterLayer(generate_spruce, (9, 28), 0, 0.02, (40, 900)),
        ScatterLayer(generate_spruce, (13, 28), 0, 0.011, (900, 4500)),
        ScatterLayer(
            generate_spruce, fixed_instances=[(149, 27, 14), (157, 34, 20), (165, 22, 5), (-153, 30, 17)]
        ),
        ScatterLayer(generate_spruce, fixed_instances=[(-162, 26, 8), (-148, 47, 13), (170, 52, 15)]),
        ScatterLayer(generate_birch, (7, 15), 0, 0.002, (40, 700), (1.3, 1.15, 1)),
        ScatterLayer(generate_shrub, (0.6, 2.2), 3, 0.02, (14, 300)),
        ScatterLayer(generate_grass, (0.18, 0.5), 1, 30, (0.6, 22)),
        ScatterLayer(generate_grass, (0.3, 0.65), 1, 5, (22, 110)),
        ScatterLayer(generate_tussock, (0.5, 0.9), 1, 0.35, (3, 60), (0.55, 0.68, 0.5)),
        ScatterLayer(generate_flower_heads, (0.3, 0.5), 3, 4, (2, 45), (1.25, 0.95, 0.06)),
        ScatterLayer(generate_flower_heads, (0.35, 0.55), 3, 1.2, (2, 45), (0.6, 0.32, 0.95)),
        ScatterLayer(generate_pebble, (0.07, 0.3), 2, 80, (0.3, 20)),
        ScatterLayer(generate_boulder, (0.25, 0.9), 2, 0.9, (2.5, 70)),
        ScatterLayer(generate_boulder, (0.9, 2.6), 2, 0.02, (12, 400)),
        ScatterLayer(
            generate_boulder, fixed_instances=[(-38, 5.2, 2), (-53, 4.6, 1.3), (43, 5.4, 2.3), (59, 4.6, 1.3)]
        ),
        ScatterLayer(
            generate_boulder, fixed_instances=[(86, 5, 1.5), (-88, 6, 1.9), (160, 11, 2), (-160, 17, 2.8)]
        ),
    ],
)
