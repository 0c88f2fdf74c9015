"""The compiled code of scoring."""
