"""Files to typed rows; the known data sets and their spellings."""
