"""The one loop: commit events, start attempts, collect outcomes."""
