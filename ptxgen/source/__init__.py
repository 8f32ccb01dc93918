"""C++ text to asm statements, with no build set-up: every `#if` branch is read, and nothing is compiled."""
