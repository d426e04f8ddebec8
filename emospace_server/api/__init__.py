"""Implementation of `import emospace`, also used by the `export`, `batch` and `sheet` commands."""
