"""The live service: Arrow Flight and HTTP in front of a partition."""
