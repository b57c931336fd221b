"""The risk table: one row for each detection at risk, with its outcome."""
