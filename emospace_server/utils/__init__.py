"""General-purpose helpers that the other packages share."""
