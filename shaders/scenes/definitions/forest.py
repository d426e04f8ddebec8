"""The forest scene: mixed trees, ferns, flowers and rocks."""

from ..plants import generate_fern, generate_flower_heads, generate_grass, generate_shrub, generate_tussock
from ..rocks import generate_boulder, generate_pebble
from ..scattering import ScatterLayer
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_beech, generate_birch, generate_fallen_log, generate_spruce

SCENE = SceneDefinition(
    sun_angles=(-100, 47),
    camera_height=1.7,
    max_kilobytes=830,
    layer_settings=LayerSettings(sunrise_azimuth=24, skyline_gap_depth=0.4, fog_distance=90, sun_lift=5),
    scatter_layers=[
        ScatterLayer(generate_beech, (9, 20), 0, 0.007, (28, 260)),
        ScatterLayer(generate_beech, fixed_instances=[(-50, 15, 15), (112, 22, 16), (-118, 27, 16)]),
        ScatterLayer(generate_spruce, (7, 24), 0, 0.011, (25, 260)),
        ScatterLayer(
            generate_spruce, fixed_instances=[(35, 33, 19), (41, 27, 7), (-124, 14, 4), (84, 15, 3.5)]
        ),
        ScatterLayer(generate_birch, (9, 19), 0, 0.004, (22, 200), (1.35, 1.25, 1)),
        ScatterLayer(
            generate_birch, tint=(1.35, 1.25, 1), fixed_instances=[(62, 19, 12), (67, 22, 14), (-30, 38, 12)]
        ),
        ScatterLayer(generate_birch, tint=(1.35, 1.25, 1), fixed_instances=[(-35, 41, 14), (150, 24, 12)]),
        ScatterLayer(generate_beech, (16, 26), 0, 0.005, (260, 3600)),
        ScatterLayer(generate_spruce, (18, 32), 0, 0.005, (260, 3600)),
        ScatterLayer(generate_shrub, (0.8, 2.6), 3, 0.04, (11, 150), (1.1, 1.1, 1)),
        ScatterLayer(generate_fern, (0.45, 1.1), 3, 2.2, (2.5, 70)),
        ScatterLayer(generate_grass, (0.1, 0.45), 1, 50, (0.5, 20)),
        ScatterLayer(generate_tussock, (0.5, 1.0), 1, 0.7, (2.5, 50), (0.45, 0.66, 0.4)),
        ScatterLayer(generate_shrub, (0.15, 0.45), 3, 3, (1.5, 25), (0.85, 0.95, 0.8)),
        ScatterLayer(generate_grass, (0.3, 0.6), 1, 5, (20, 110)),
        ScatterLayer(generate_flower_heads, (0.28, 0.5), 1, 0.5, (2, 30), (1.0, 1.0, 1.0)),
        ScatterLayer(generate_flower_heads, (0.5, 0.8), 3, 0.6, (3, 30), (0.5, 0.3, 0.9)),
        ScatterLayer(generate_fallen_log, (5, 9), 3, 0.002, (12, 60)),
        ScatterLayer(generate_fallen_log, fixed_instances=[(-42, 9, 7)]),
        ScatterLayer(generate_pebble, (0.07, 0.3), 2, 35, (0.5, 25)),
        ScatterLayer(generate_boulder, (0.3, 1.3), 2, 1.3, (2.5, 70)),
        ScatterLayer(
            generate_boulder, fixed_instances=[(-17, 8, 1.7), (48, 9.5, 2.2), (-115, 9, 2), (165, 8, 1.5)]
        ),
    ],
)
