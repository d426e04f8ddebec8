"""User studies: design, stimulus preparation, sessions, the log, and results."""
