"""Delivers what has been committed to other systems, in order and at least once."""
