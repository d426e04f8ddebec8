"""Rendering finals on a Ray cluster. See docs/cluster.md."""
