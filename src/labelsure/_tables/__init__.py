"""The shapes of rows and tables, and work on them whether dense or sparse."""
