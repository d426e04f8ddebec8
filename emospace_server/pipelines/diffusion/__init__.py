"""Scene generation with a diffusion backbone."""
