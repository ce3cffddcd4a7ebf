"""Journals, locks, budgets and the runner. Nothing here names a kind of action or a route."""
