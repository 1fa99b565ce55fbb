"""Requests, replies, and the road to a model through litellm."""
