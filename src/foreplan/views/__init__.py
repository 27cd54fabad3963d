"""Read-only views of plans and runs, for the faces and for programs."""
