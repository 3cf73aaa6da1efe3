"""What several devices and hosts have to agree on."""
