"""Evaluating graphs: when to flush, on which device, with which cached plan."""
