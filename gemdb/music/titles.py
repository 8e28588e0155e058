"""Moved; this goes once its last importer has followed."""

# ruff: noqa: F401
from gemdb.music.score import title_from_name
