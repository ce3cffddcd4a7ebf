"""Plumbing that knows nothing of Kubernetes: text, tables and files."""
