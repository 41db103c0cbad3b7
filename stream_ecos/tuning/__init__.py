"""Windows, the drift trigger and the gate, shared by the daemon and the river wrappers."""
