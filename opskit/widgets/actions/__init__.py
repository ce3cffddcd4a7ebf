"""The buttons that change a cluster: plan, confirm, follow."""
