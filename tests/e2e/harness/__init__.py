"""Runs shuntd between kernel sockets in throwaway network namespaces. See docs/testing.md."""
