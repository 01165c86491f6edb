"""depmirror and its peers, each on a loopback port, with its log in a file."""
