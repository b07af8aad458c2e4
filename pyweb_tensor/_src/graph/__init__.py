"""The ground floor: dtypes, views, nodes, primitives, and functions of nodes."""
