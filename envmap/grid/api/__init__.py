"""The shell that users hold: it checks what they pass, and hands what is inside it to the library."""
