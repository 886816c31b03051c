"""Modules that `report: {module: NAME}` can name. Each has `add(page: Page, results: Results) -> None`."""
