"""The model format: a manifest, its parts, and the starter bundles."""

from edge_agent.bundle.archive import (
    BACKBONE,
    BACKBONE_INT8,
    HEAD,
    MANIFEST,
    MAX_BUNDLE_BYTES,
    SELF_TEST,
    SELF_TEST_INT8,
    Bundle,
    digest,
)
from edge_agent.bundle.manifest import Decision, Evaluation, Manifest

__all__ = [
    "BACKBONE",
    "BACKBONE_INT8",
    "HEAD",
    "MANIFEST",
    "MAX_BUNDLE_BYTES",
    "SELF_TEST",
    "SELF_TEST_INT8",
    "Bundle",
    "Decision",
    "Evaluation",
    "Manifest",
    "digest",
]
