"""The `demo` command and the shop that it watches."""
