"""Tables to files, figures and a page. Reads results only."""
