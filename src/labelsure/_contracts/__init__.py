"""What the core and its plugins agree on. Imports nothing else from the package."""
