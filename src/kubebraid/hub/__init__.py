"""Members, their mirrors, and the lists and watches over them. Knows nothing of serving HTTP."""
