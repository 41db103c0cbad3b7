"""Business events, beside Vowpal Wabbit, river and a refitted LightGBM."""
