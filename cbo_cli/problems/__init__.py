"""Problem and system files, and tables of candidates, descriptors and settings."""
