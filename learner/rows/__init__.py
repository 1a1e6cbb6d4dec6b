"""The path of a row into the log: streams, times, ids, and the tables that keep steps and labels."""
