"""From labelled scans to an evaluated bundle."""
