"""Makes one input of several files."""
