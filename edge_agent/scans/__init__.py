"""From files to scans."""

from edge_agent.scans.finding import MAX_FILE_BYTES, find_scans, is_dicom, is_side_file, read_scan
from edge_agent.scans.subject import identify

__all__ = ["MAX_FILE_BYTES", "find_scans", "identify", "is_dicom", "is_side_file", "read_scan"]
