"""What each statistical command computes and prints."""
