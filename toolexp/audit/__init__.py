"""Auditing your own tools: held-out cases, drafted cases, power and a check for CI."""
