"""What the verbs and the Python API both do: admit, resume, reconcile, wait, answer, apply and clean."""
