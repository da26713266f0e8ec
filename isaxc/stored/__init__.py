"""What users keep: results, checkpoints, trains and fitted values. Every file carries the format's number."""
