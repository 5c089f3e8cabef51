"""From files to scans."""

from edge_agent.scans.finding import MAX_FILE_BYTES, find_scans, is_side_file, read_scan

__all__ = ["MAX_FILE_BYTES", "find_scans", "is_side_file", "read_scan"]
