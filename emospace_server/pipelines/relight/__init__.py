"""Relighting an existing image with pocket."""
