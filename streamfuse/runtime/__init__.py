"""Moves batches through scoring and the monitor in order, and makes the outcome durable."""
