"""The rules by which a scheduler refuses a node. Each says how many pods it lets on."""
