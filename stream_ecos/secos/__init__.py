"""The SECoS family: its network, its estimators and its way of breeding a challenger."""
