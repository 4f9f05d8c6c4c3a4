"""Receives what an earlier release stored; hands it on in today's format, with nothing lost."""
