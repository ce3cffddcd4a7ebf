"""The steps that several kinds of action share, each with its checks and its undoing."""
