"""The hub's dashboard. It only reads, and shows no scan and no patient."""
