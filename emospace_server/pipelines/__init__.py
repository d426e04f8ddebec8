"""How a recipe becomes frames. Each subpackage implements `Pipeline`."""
