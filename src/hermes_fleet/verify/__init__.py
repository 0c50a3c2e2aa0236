"""`verify`: a testinfra suite that looks at hosts directly. It shares no code with the planners."""
