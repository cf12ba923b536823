"""The built-in policies of the tabletop task: their sizes, their network and their image encoder."""
