"""Reports as files: a page for people, and metrics for Prometheus."""
