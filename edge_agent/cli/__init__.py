"""The `edge-agent` and `hospital-gateway` commands: they parse and print, and hold no logic."""
