"""From a model's calls to a verdict."""
