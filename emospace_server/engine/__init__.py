"""Where and when a recipe is rendered: pipeline selection, scheduling, batches and Ray."""
