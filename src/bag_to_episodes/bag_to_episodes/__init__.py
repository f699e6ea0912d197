"""Bag reading, time alignment and episode cutting."""
