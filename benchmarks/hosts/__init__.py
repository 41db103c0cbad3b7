"""The daemon on old, partial, moving and locked-down brokers, and on confined hosts."""
