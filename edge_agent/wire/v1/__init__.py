"""Generated from proto/diascreen/v1 by proto/generate.py."""
