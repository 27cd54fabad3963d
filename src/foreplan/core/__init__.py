"""Events, the state they fold into, and the decisions that follow. No I/O, clock or randomness."""
