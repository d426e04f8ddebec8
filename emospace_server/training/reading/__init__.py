"""Training of the map that reads languages other than English."""
