"""Databases of songs: storing songs, knowing their files, and finding them from a hum."""
