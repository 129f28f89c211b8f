"""The typed records that every layer shares. Their field names are the stored format."""
