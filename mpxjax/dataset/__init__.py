"""Many clips on many bodies: the plan, its shards, and the output folder."""
