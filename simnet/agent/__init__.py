"""What a protocol is written to: one `Agent`, and the parts of a message and of its way."""
