"""From clips and bodies to results: plans, shards, Ray, and the library's entry points."""
