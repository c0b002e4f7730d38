"""Words and pictures about a problem and its runs."""
