"""Incidents: the alert log read as faults, each with its onset, its end and the answers that it spoiled."""
