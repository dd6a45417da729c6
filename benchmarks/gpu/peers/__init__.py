"""The peers, each at its best."""
