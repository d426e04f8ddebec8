"""The WebSocket server, its HTTP endpoints and client authentication."""
