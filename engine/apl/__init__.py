"""APL, the process language: read, check and interpret. Pure: no Django, clock or network."""
