"""The message types that drivers take, one module for each `command.type`."""
