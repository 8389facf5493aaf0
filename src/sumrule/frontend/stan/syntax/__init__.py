"""From the text of a Stan program to its bare syntax tree."""
