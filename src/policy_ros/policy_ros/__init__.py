"""The nodes' common code: settings, diagnostics, QoS and message translation."""
