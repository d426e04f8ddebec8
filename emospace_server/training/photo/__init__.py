"""Training of the head that finds the sky, water, ground and depth in a photo."""
