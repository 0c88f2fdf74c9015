"""The built-in readers, one module per form of file."""
