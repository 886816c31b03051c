"""The report of a study: one offline page, with its tables as CSV beside it. A report module needs only these."""

from typing import TYPE_CHECKING

from simest.report.figures import COLOURS, GREY, Panels, add_legend, legend_of, new_figure, series_look
from simest.report.fit_page.contents import write_fit_page
from simest.report.fit_page.panels import mark_shrinkage, scatter
from simest.report.page import Page
from simest.report.page_tables import shown, with_error
from simest.report.verdicts import NEGATIVE, POSITIVE, Basis, Published, published_text, verdict

if TYPE_CHECKING:
    from simest.report.study_report import write_report
else:

    def __getattr__(name):
        """Load the sections of a study on first use, since the page of a fit needs none of their libraries."""
        if name != "write_report":
            raise AttributeError(f"module 'simest.report' has no attribute {name!r}")
        from simest.report.study_report import write_report

        return write_report


__all__ = [
    "COLOURS",
    "GREY",
    "NEGATIVE",
    "POSITIVE",
    "Basis",
    "Page",
    "Panels",
    "Published",
    "add_legend",
    "legend_of",
    "mark_shrinkage",
    "new_figure",
    "published_text",
    "scatter",
    "series_look",
    "shown",
    "verdict",
    "with_error",
    "write_fit_page",
    "write_report",
]
