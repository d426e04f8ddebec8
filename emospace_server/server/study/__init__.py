"""The study service: handlers for participants' devices and the operator's console, and simulation."""
