"""A real Kubernetes control plane on loopback, with simulated machines and add-ons."""
