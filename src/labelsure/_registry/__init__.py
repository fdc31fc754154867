"""Finding plugins, making components, and checking what they return."""
