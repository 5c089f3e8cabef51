"""The model format: a manifest, its parts, and the starter bundles."""

from edge_agent.bundle.archive import BACKBONE, HEAD, MANIFEST, MAX_BUNDLE_BYTES, SELF_TEST, Bundle, digest
from edge_agent.bundle.manifest import Decision, Evaluation, Manifest

__all__ = [
    "BACKBONE",
    "HEAD",
    "MANIFEST",
    "MAX_BUNDLE_BYTES",
    "SELF_TEST",
    "Bundle",
    "Decision",
    "Evaluation",
    "Manifest",
    "digest",
]
