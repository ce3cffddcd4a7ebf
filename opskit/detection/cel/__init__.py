"""CEL over one Node, in NVCRE's environment: checked up front, and evaluated once per input."""
