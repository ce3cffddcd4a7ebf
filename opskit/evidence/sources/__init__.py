"""The built-in sources. Each turns one kind of record into observations."""
