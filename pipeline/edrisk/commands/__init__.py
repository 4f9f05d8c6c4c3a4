"""What each command does and prints. Results go to stdout; progress and logs go to stderr."""
