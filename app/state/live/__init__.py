"""What lasts only while the playground runs: jobs, runs, the odds at the cursor, comparisons."""
