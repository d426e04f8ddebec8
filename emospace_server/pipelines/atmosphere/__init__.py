"""The atmosphere model: a sky, sun and weather, composited with a scene's layers on the CPU. No torch."""
