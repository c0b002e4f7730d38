"""Initial-value problems in weak form, window by window."""
