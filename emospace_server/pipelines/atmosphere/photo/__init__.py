"""The estimation of a landscape's layers from the user's photo. Only `network` imports torch."""
