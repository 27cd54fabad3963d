"""The one loop: commit events, start attempts, collect outcomes.

A turn is one pass of that loop, and one transaction (`engine.py`). A session is one run for as long as an
engine holds it (`session.py`). A job is an attempt that the scheduler has handed over to be carried out
(`attempts.py`). `core/__init__.py` defines the other words, such as stream, facts and pins.
"""
