"""Reads sources into one ordered input, and says what a checkpoint keeps of it."""
