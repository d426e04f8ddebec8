"""Types that the server, the study and the pipelines share. Nothing here imports torch."""
