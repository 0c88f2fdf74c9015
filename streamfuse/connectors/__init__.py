"""Where scores come from, and where alerts go."""
