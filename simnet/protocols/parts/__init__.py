"""What several protocols share, and what stands around a published step."""
