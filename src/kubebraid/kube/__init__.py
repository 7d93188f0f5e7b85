"""The vocabulary of Kubernetes, with no I/O."""
