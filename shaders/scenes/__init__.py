"""Offline baker of the built-in scenes. See docs/scenes.md."""
