"""Turning the files that people save into a recording."""
