"""What people and programs are shown: plain data, made from a run's events and state. Nothing here writes."""
