"""Tools and cases: reading them, checking them and describing them."""
