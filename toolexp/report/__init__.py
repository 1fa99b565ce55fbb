"""Files for others to read: `tables` exports one table, and `files` writes and publishes runs."""
