"""Reports: sections of text, tables and figures, for a screen, a notebook or a self-contained page."""

from streamfuse.analysis.report.base import Report
from streamfuse.analysis.report.page import Figure, Section, Table, write_report

__all__ = ["Figure", "Report", "Section", "Table", "write_report"]
