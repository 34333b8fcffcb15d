"""The demo project and its servers."""
