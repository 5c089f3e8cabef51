"""Errors whose message is written for the user."""


class DiascreenError(Exception):
    """Something that the user can put right. The message gives the cause and the remedy."""


class BundleError(DiascreenError):
    """A model bundle is damaged, incompatible or fails its self-test."""


class Rejected(DiascreenError):
    """A scan did not open."""


class Ungradable(DiascreenError):
    """A scan opened, but cannot be graded."""
