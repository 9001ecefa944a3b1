"""The persona extractor of PersonaBooth, and a recogniser on top of it."""
