"""From a `Problem` to a `Solution`. It is pure: no device, no cache and no thread."""
