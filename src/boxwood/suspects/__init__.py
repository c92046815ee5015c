"""Finding labels that are missing or of the wrong class."""
