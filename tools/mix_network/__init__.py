"""Training of the network that finds the melody in a full mix."""
