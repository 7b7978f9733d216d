"""The command line. It imports the rest only as a command needs it."""
