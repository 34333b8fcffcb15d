"""The Label Studio ML backend and the command line."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 9090
VERSION_PREFIX = "eventsift-"
"""The start of every model version that any Eventsift instance gives to Label Studio."""
