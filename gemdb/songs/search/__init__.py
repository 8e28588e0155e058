"""A hum's way through the six stages."""
