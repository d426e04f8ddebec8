"""Panorama images: decoding, projection onto the sphere, encoding, and skybox export."""
