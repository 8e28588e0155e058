"""Long recordings: stored once, and searched at every offset."""
