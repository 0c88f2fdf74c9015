"""Probes and labels from sources, and results to sinks. Nothing here knows of HTTP or Flight."""
