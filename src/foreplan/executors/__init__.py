"""Ways to carry out one attempt of one step."""
