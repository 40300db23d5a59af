"""Gathers logs into views, regressions and a workbook."""
