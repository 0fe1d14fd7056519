"""Values in arguments, results and text: their kinds, and their spellings."""
