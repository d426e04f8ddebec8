"""Scene definitions: NAME.glsl has the terrain and materials, and NAME.py the sun and the geometry."""
