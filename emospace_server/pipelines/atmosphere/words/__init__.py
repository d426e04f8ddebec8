"""Reading of time, weather and color words in a scene or a mood."""
