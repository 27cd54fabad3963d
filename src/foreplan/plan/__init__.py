"""Plans as data: their model, their two forms, and what makes one valid."""
