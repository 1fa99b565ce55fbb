"""Measure how language models choose tools."""
