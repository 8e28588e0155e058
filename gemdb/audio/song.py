"""Moved; this goes once its last importer has followed."""

# ruff: noqa: F401
from gemdb.audio.transcribe import melody_of_recording
