"""The numerics report: what was measured, its three formats, and its comparison with an earlier one."""

from webpte.report.report import Report
from webpte.report.results import CaseResult, Environment

__all__ = ["CaseResult", "Environment", "Report"]
