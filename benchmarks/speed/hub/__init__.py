"""The hub's parts. They start its servers with the tests' own code."""
