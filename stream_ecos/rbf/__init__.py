"""GA-RBF, after Burdsall and Giraud-Carrier, "GA-RBF: A Self-Optimising RBF RBFNetwork"."""
