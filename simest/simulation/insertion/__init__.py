"""Compiled code that puts rows into an event table."""
