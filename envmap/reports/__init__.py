"""Intervals, tables and plots."""
