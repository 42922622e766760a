"""The suggestions. Each module holds a cue and the records of the presets that use it."""
