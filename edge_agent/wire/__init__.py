"""What travels between clinic and hub: the generated API, conversions, topics and limits."""
