"""From a parsed module to a `Program`."""
