"""Running the tuners' jobs beside consumption."""
