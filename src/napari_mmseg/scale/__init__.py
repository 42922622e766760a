"""Images beyond memory, which are fitted on a sample and labelled tile by tile."""
