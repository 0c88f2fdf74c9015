"""Request and response bodies, in each format that the service speaks."""
