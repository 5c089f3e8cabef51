"""From second reads to a candidate, to a comparison, to a release."""
