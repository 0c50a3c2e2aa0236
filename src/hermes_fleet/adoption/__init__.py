"""`adopt`: writing a declaration for hosts that were built by hand."""
