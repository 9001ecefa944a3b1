"""Devices, compiled programs, and the queue that keeps tiles flowing to them."""
