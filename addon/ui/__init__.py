"""Settings, preferences and panels."""
