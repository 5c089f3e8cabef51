"""FHIR R4: results and visits as DiagnosticReport and Observation, and posting them to a server."""

from edge_agent.gateway.fhir.resources import to_fhir
from edge_agent.gateway.fhir.server import FhirServer

__all__ = ["FhirServer", "to_fhir"]
