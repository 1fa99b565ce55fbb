"""Playing trials as episodes, through the cache."""
