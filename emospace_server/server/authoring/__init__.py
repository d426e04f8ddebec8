"""The authoring service: connection handlers, rendering, file transfer and speech recognition."""
