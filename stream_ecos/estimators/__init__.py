"""The river and scikit-learn classes over the networks."""
