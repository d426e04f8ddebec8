"""Preparation of a study, from an empty directory to a freeze. Only stimulus generation loads a model."""
