"""From a sample of a topic to settings that would learn from it. This is the work of `stream-ecos init`."""
