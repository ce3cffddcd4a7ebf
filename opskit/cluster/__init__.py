"""An indexed view of one cluster, live or recorded."""
