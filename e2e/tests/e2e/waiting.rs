//! What `--wait` and exit code 0 claim.
