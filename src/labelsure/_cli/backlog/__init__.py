"""`labelsure backlog`: running a `Backlog` through spreadsheets."""
