"""The state machine of a participant's session. It uses no sockets, disk or clock."""
