"""The `cloud-trainer` command: it parses and prints, and holds no logic."""
