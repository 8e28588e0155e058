"""Melodies: reading them from scores and typed text, and cutting them into segments."""
