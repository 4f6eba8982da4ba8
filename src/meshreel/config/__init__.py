"""Options, presets and limits, each defined once, and how they resolve into the configuration of a run."""
