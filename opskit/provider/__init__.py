"""A server of the CSP gRPC service, for clusters that have no NVSentinel."""
