"""The policy node, the monitor, the operator's tools, and the launch descriptions."""
