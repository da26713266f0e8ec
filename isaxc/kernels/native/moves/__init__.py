"""The moves of the native engine. Each serves sampling and search alike."""
