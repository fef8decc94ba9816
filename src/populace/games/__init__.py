"""Games as definitions: what agents earn and how they move. Nothing here solves one."""
