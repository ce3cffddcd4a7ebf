"""Stand-ins for machines and add-on controllers. Each does only what opskit can observe."""
