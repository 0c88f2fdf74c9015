"""Conformance checks for plugin authors. Each raises AssertionError, naming the check that failed."""

from streamfuse.testing.connectors import check_sink, check_source
from streamfuse.testing.fusers import check_fuser
from streamfuse.testing.normalizers import check_normalizer
from streamfuse.testing.rules import check_rule

__all__ = ["check_fuser", "check_normalizer", "check_rule", "check_sink", "check_source"]
