"""Plans as data: their model, their two written forms (Markdown and JSON), and what makes one valid.

A reference such as `steps.build` has a *root* ("steps", "inputs" or "answers") and a *name*. The *shape* of a
value is what is known of its type before the plan runs. Start at `model.py`, `plan.py` and `validate.py`.
"""
