"""The authoring state machine. It depends on neither sockets nor torch."""
