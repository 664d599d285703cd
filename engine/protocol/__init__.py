"""What the engine and its workers share. Pure: no Django, clock or network."""
