"""The names by which node agents and their controller meet."""

HOSTNAME_LABEL = "kubernetes.io/hostname"
DELAY_ANNOTATION = "node-agent.gardener.cloud/reconciliation-delay"
