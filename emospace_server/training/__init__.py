"""Training of the emotion space, the steering and pocket. One command rebuilds each bundled weight file."""
