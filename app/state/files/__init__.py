"""What is on disk: sessions, presets, preferences and exports."""
