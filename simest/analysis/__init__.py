"""Summaries of a store: performance measures, tests, criteria and power."""

from simest.analysis.checks import check_report
from simest.analysis.results import Results, open_results

__all__ = ["Results", "check_report", "open_results"]
