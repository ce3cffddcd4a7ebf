"""The kinds of action. Each file, read from top to bottom, says what one of them is."""
