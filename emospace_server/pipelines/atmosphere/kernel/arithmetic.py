"""Small functions of vectors."""

from emospace_server.pipelines.atmosphere.kernel.compilation import compile_inline
from emospace_server.pipelines.atmosphere.kernel.inputs import ColorPair
from emospace_server.pipelines.atmosphere.kernel.simd import Vector, load, maximum, minimum
from emospace_server.pipelines.atmosphere.view import Plane

BYTE_SCALE = 1 / 255


@compile_inline
def saturate(value: Vector) -> Vector:
    return minimum(maximum(value, 0.0), 1.0)


@compile_inline
def get_presence(coverage: Vector) -> Vector:
    """Return 1, or 0 where `coverage` is 0.

    A block with no coverage is skipped. Masking such lanes in other blocks hides the codec's noise there,
    so that an image does not depend on where its blocks start.
    """
    return minimum(128.0 * coverage, 1.0)


@compile_inline
def square(value: Vector) -> Vector:
    return value * value


@compile_inline
def load_linear(planes: Plane, index: tuple[int, ...], weight: Vector = 1.0) -> Vector:
    """Return `weight * v`, where `v` is a byte divided by 255. A uniform `weight` costs no instruction."""
    return (weight * BYTE_SCALE) * load(planes, index)


@compile_inline
def load_square(planes: Plane, index: tuple[int, ...], weight: Vector = 1.0) -> Vector:
    """Return `weight * v²`, as `load_linear` does."""
    return (weight * BYTE_SCALE**2) * square(load(planes, index))


@compile_inline
def attenuate(optical_depth: Vector) -> Vector:
    """Approximate exp(-optical_depth)."""
    return 1.0 / (1.0 + optical_depth * (1.0 + optical_depth * (0.5 + 0.25 * optical_depth)))


@compile_inline
def blend_pair(pair: ColorPair, facing: Vector) -> Vector:
    """Blend the colors of `pair` by how much a pixel faces the sun."""
    return pair.away + facing * pair.change
