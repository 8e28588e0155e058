"""Compare a hum with places in songs, from a quick outline to an alignment note by note."""
