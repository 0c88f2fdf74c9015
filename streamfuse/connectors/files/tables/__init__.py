"""Tables as people save them, read into cells that know their line and column."""
