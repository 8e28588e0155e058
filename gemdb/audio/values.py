"""Moved; this goes once its last importer has followed."""

# ruff: noqa: F401
from gemdb.audio.decode import Audio
from gemdb.audio.pitch import PitchTrack
