"""From a `Problem` to a `Result`: contact candidates, Adam, and batches over devices."""
