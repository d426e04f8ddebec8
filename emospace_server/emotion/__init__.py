"""The emotion space (Eqs. 1-7), and the encoding of moods into it."""
