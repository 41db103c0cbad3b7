"""A shard is the unit of ownership: some partitions, their models and their pending labels."""
