"""The offline baker of the clouds, night sky, mist and waves that all scenes share."""
