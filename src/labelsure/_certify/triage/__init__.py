"""What a user requires, met with the least review."""
