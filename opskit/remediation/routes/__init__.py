"""The ways to carry out an action, each with its checks, rights and steps."""
