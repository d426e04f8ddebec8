"""Relative edits, such as "a bit darker", which change a recipe instead of replacing its mood."""
