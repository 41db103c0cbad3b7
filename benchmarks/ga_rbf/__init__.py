"""GA-RBF: accuracy on tables, speed, streams, the bridge to SECoS, and the daemon."""
