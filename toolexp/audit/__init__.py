"""Auditing your own tools: held-out cases, drafted cases and a check for CI."""
