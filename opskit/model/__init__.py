"""Frozen records of what is in a cluster. Nothing here performs a request."""
