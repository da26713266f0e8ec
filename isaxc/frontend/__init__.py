"""From files to the central form, `Model`."""
