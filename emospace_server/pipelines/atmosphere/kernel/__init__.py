"""The per-pixel shading of the compositor. numba compiles it to SIMD instructions, and caches it on disk."""
