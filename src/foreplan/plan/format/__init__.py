"""The two written forms of a plan, Markdown and JSON: reading them, and writing them."""
