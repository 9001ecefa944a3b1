"""From a body model and betas to a `Body`: measures, blocks, fields and feet."""
