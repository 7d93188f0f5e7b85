"""One watch for all your Kubernetes clusters."""
