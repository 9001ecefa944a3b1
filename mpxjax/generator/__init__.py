"""Motion from text, in a person's own manner: PersonaBooth on an MDM."""
