"""The Arrow Flight API."""
