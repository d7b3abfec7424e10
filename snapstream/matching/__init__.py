"""From the records of `er` to each arrival's best candidates. No I/O."""
