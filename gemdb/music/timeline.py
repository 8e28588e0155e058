"""Moved; this goes once its last importer has followed."""

# ruff: noqa: F401
from gemdb.music.windows import Timeline, note_at
