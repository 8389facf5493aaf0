"""The Stan front end: syntax, type checking and lowering."""
