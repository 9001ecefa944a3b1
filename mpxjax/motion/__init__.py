"""The `Clip`: floor, contacts, resampling, transfer from other rest poses, and demo gaits."""
