"""One file for each kind of solve: its problems, who enters, and what counts as arriving."""
