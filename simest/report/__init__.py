"""The report of a study: one offline page, with its tables as CSV beside it."""

from simest.report.comparison import verdict
from simest.report.drawing import COLOURS, new_figure
from simest.report.goodness import mark_shrinkage, scatter, write_fit_page
from simest.report.page import Page
from simest.report.writing import write_report

__all__ = ["COLOURS", "Page", "mark_shrinkage", "new_figure", "scatter", "verdict", "write_fit_page", "write_report"]
