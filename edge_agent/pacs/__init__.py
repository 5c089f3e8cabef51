"""Structured reports, for the archive that holds the images."""
