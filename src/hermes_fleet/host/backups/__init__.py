"""Full backups of a Hermes home, made while its gateway runs."""
