"""What each kind of instruction does to the machine."""
