"""From factor levels to trials and their first requests."""
