"""The verbs that Python and the shell share."""
