"""The Kubernetes wire: credentials, requests, retries, paging and watches."""
