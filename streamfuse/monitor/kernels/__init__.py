"""The compiled parts of the alert rules. They take probes one at a time, so batch size cannot matter."""
