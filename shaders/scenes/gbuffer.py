"""The stages that the daylight image and the layers share: terrain, geometry, shadow maps and G-buffer."""

import moderngl
import numpy as np

from .erosion import COARSEST_GRID_SIZE, erode_terrain
from .geometry import FloatArray, angles_to_direction
from .pass_runner import SKY_LIGHT_COUNT, PassRunner, TextureSize, assemble_shader_source, read_texture
from .primitives import tessellate_meshes
from .scattering import (
    TERRAIN_LOG_RANGE,
    TERRAIN_MIN_DISTANCE,
    MeshGenerator,
    Terrain,
    duplicate_seam_instances,
    scatter_instances,
)
from .scene import SceneDefinition

VARIANT_COUNT = 5  # random variants per mesh generator
MAX_TRIANGLE_BUDGET = 2 * 4**8  # per generated mesh
EDGE_ANGLE_FACTOR = 100  # divided by the width in pixels, gives the maximum edge angle in radians


def bake_terrain(runner: PassRunner, scene: SceneDefinition, width: int) -> Terrain:
    """Erode the terrain, bake its maps for a panorama `width` pixels wide, and set the camera position."""
    grid_size = COARSEST_GRID_SIZE * 2 ** max(round(np.log2(width / 2.7 / COARSEST_GRID_SIZE)), 0)
    uplift = read_texture(runner.bake_texture("uplift", (grid_size, grid_size), 2))
    runner.upload_texture("erosionMap", erode_terrain(uplift[..., 0], uplift[..., 1]))
    row_count = width * 3 // 2
    heights = read_texture(runner.bake_texture("heightmap", (width, row_count), 1))[..., 0]
    eye_height = float(heights[0].mean()) + scene.camera_height
    distances = TERRAIN_MIN_DISTANCE * np.exp(
        TERRAIN_LOG_RANGE * (np.arange(row_count, dtype="f4") + 0.5) / row_count
    )
    horizon_slopes = np.maximum.accumulate((heights - eye_height) / distances[:, None])
    runner.upload_texture("horizonMap", horizon_slopes)
    runner.uniforms["cameraPosition"] = 0, eye_height, 0
    return Terrain(
        heights,
        horizon_slopes,
        read_texture(runner.bake_texture("density", (width // 2, row_count // 2), 4)),
        eye_height,
    )


class SceneGeometry:
    """A scene's plants, rocks and structures, with a level of detail that depends on projected size."""

    def __init__(self, runner: PassRunner, scene: SceneDefinition, terrain: Terrain, width: int) -> None:
        self.runner = runner
        self.program = runner.context.program(
            assemble_shader_source("passes/mesh.vert"), assemble_shader_source("passes/mesh.frag")
        )
        self.instance_groups = [
            (
                layer.generator,
                duplicate_seam_instances(scatter_instances(layer, terrain, np.random.default_rng(seed))),
            )
            for seed, layer in enumerate(scene.scatter_layers)
        ]
        self.mesh_cache: dict[tuple[MeshGenerator, int, int], moderngl.Buffer] = {}
        self.structure_buffers: list[tuple[moderngl.Buffer, float]] = []
        if scene.structure_builder:
            structure_mesh = tessellate_meshes(
                scene.structure_builder(np.random.default_rng(0), terrain),
                terrain.eye_height,
                max_edge_angle=EDGE_ANGLE_FACTOR / width,
            )
            x, z = structure_mesh[..., 0], structure_mesh[..., 2]
            is_behind = z.max(1) < 0
            masks_by_azimuth = {
                0: ~is_behind,
                np.pi: is_behind & (x.max(1) >= 0),
                -np.pi: is_behind & (x.min(1) < 0),
            }
            self.structure_buffers = [
                (runner.context.buffer(structure_mesh[mask]), azimuth)
                for azimuth, mask in masks_by_azimuth.items()
                if mask.any()
            ]

    @property
    def materials(self) -> list[str]:
        """The GLSL names of the materials that the scene can contain."""
        names = ["TERRAIN", "ROCK", "BARK", "LEAF", *(["PAINT", "GLASS"] if self.structure_buffers else [])]
        return [f"MATERIAL_{name}" for name in names]

    def get_mesh_buffer(
        self, generator: MeshGenerator, variant: int, triangle_budget: int
    ) -> moderngl.Buffer:
        """Return the cached vertex buffer of a generated mesh, and create it on first use."""
        if (key := (generator, variant, triangle_budget)) not in self.mesh_cache:
            self.mesh_cache[key] = self.runner.context.buffer(
                generator(np.random.default_rng(variant), triangle_budget).astype("f4")
            )
        return self.mesh_cache[key]

    def draw(self, width: float, light_direction: tuple[float, ...] = (0, 0, 0)) -> None:
        """Draw all geometry with the level of detail for a panorama `width` pixels wide.

        A `light_direction` above the horizon selects that light's shadow map projection. The default
        selects the camera's projection.
        """
        self.runner.bind_uniforms(self.program, lightDirection=light_direction)
        for mesh, azimuth in self.structure_buffers:
            self.draw_instances(mesh, np.array([[0, 0, 0, 1, 1, 1, 1, 0, azimuth]]))
        for generator, instances in self.instance_groups:
            pixel_sizes = (
                instances[:, 6]
                / np.hypot(np.hypot(instances[:, 0], instances[:, 2]), 2)
                * width
                / (2 * np.pi)
            )
            triangle_budgets = 2 * 4 ** np.round(
                np.log2(np.clip(pixel_sizes * 0.75, 2, (MAX_TRIANGLE_BUDGET / 2) ** 0.5))
            )
            # Triangle budgets are multiples of 8, so the low three bits can hold the variant index.
            keys = triangle_budgets.astype(int) + (instances[:, 7] * 1000).astype(int) % VARIANT_COUNT
            for key in np.unique(keys[pixel_sizes > 0.7]):
                batch = instances[(keys == key) & (pixel_sizes > 0.7)]
                self.draw_instances(self.get_mesh_buffer(generator, key % 8, key - key % 8), batch)

    def draw_instances(self, mesh: moderngl.Buffer, instances: FloatArray) -> None:
        """Draw `mesh` once per row of `instances` (N, 9), in the format of `scatter_instances`."""
        instance_buffer = self.runner.context.buffer(instances.astype("f4"))
        layout = [
            (mesh, "3f 3f 3f f", "vertexPosition", "normal", "vertexColor", "material"),
            (instance_buffer, "3f 3f f f f/i", "instancePosition", "tint", "scale", "yaw", "azimuth"),
        ]
        vertex_array = self.runner.context.vertex_array(self.program, layout)
        vertex_array.render(instances=len(instances))
        vertex_array.release()
        instance_buffer.release()


def render_sun_shadow_map(
    runner: PassRunner, geometry: SceneGeometry, size: int, detail_width: float
) -> None:
    """Render the shadow map of the uniform `sunDirection`, `size` texels wide. It replaces any previous one.

    The geometry has the level of detail of a panorama `detail_width` pixels wide.
    """
    runner.clear_depth_texture("sunShadowMap", (size, size))
    with runner.enable_depth_test():
        geometry.draw(detail_width, runner.uniforms["sunDirection"])


def render_sky_shadow_atlas(runner: PassRunner, geometry: SceneGeometry, width: int) -> None:
    """Render an atlas with one shadow map per sky light, for a panorama `width` pixels wide."""
    tile_size = width // 2
    light_directions = runner.uniforms["skyLightDirections"] = [
        angles_to_direction(137.5 * light_index, 20 + 60 * (light_index / (SKY_LIGHT_COUNT - 1)) ** 1.3)
        for light_index in range(SKY_LIGHT_COUNT)
    ]
    framebuffer = runner.clear_depth_texture("skyShadowAtlas", (SKY_LIGHT_COUNT * tile_size, tile_size))
    with runner.enable_depth_test():
        for light_index, light_direction in enumerate(light_directions):
            framebuffer.viewport = light_index * tile_size, 0, tile_size, tile_size
            geometry.draw(width / 6, light_direction)


def render_gbuffer(
    runner: PassRunner, geometry: SceneGeometry, width: int, supersampling: float
) -> TextureSize:
    """Render the terrain's occlusion, the sky's shadows and the G-buffer, and return the G-buffer's size.

    Near the horizon, a panorama `width` pixels wide has the square of `supersampling` samples per pixel.
    """
    size = int(width * supersampling), int(width * supersampling * 0.18) * 2
    runner.bake_texture("occlusion", (width // 2, width * 3 // 4), 4, "f2")
    render_sky_shadow_atlas(runner, geometry, width)
    textures = [runner.create_texture(name, size, 4, "f1") for name in ("albedoBuffer", "normalBuffer")]
    framebuffer = runner.clear_depth_texture("depthBuffer", size, textures)
    with runner.enable_depth_test():
        runner.run_pass("raymarch_terrain", framebuffer)
        geometry.draw(width)
    return size
