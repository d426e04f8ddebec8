"""The coast scene: grass, shrubs, boulders and sea stacks."""

from ..plants import generate_flower_heads, generate_grass, generate_shrub, generate_tussock
from ..rocks import generate_boulder, generate_sea_stack
from ..scattering import ScatterLayer
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_beech

SCENE = SceneDefinition(
    sun_angles=(92, 43),
    camera_height=1.8,
    max_kilobytes=600,
    layer_settings=LayerSettings(sunrise_azimuth=38, fog_distance=250, puddle_scale=0.6),
    scatter_layers=[
        ScatterLayer(generate_grass, (0.14, 0.38), 0, 45, (0.3, 20), (1.15, 1.05, 1)),
        ScatterLayer(generate_grass, (0.3, 0.6), 0, 5, (20, 90), (1.15, 1.05, 1)),
        ScatterLayer(generate_tussock, (0.35, 0.75), 0, 1.2, (2, 90), (0.8, 0.85, 0.8)),
        ScatterLayer(generate_flower_heads, (0.2, 0.36), 3, 30, (1, 30), (1.05, 0.45, 0.66)),
        ScatterLayer(generate_shrub, (0.8, 2.8), 1, 0.12, (22, 600), (0.85, 0.75, 0.8)),
        ScatterLayer(generate_beech, (6, 13), 1, 0.007, (400, 2200), (0.7, 0.7, 0.8)),
        ScatterLayer(generate_boulder, (1, 5), 2, 0.08, (12, 500)),
        ScatterLayer(
            generate_boulder,
            fixed_instances=[(44, 3.5, 1.3), (62, 3.4, 0.8), (-48, 4.6, 1.2), (128, 3.6, 1.4)],
        ),
        ScatterLayer(generate_boulder, fixed_instances=[(-110, 8, 1.8), (-160, 5, 1)]),
        ScatterLayer(generate_boulder, (0.15, 1.1), 0, 0.5, (2, 30)),
        ScatterLayer(generate_sea_stack, (3, 9), 2, 0.0015, (125, 900)),
        ScatterLayer(
            generate_sea_stack, fixed_instances=[(12, 200, 46), (22, 270, 37), (29, 190, 17), (17, 185, 10)]
        ),
        ScatterLayer(
            generate_sea_stack, fixed_instances=[(135, 170, 33), (124, 215, 17), (76, 300, 25), (80, 285, 11)]
        ),
    ],
)
