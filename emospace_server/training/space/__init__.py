"""Emotion space training: on images as in the paper (`image_training`), or on text (`text_training`)."""
