"""The hub over HTTP, in the shape of the Kubernetes API."""
