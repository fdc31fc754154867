"""How labelsure meets its process: warnings, progress, files and optional libraries."""
