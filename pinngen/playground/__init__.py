"""A local page for editing and solving specs."""
