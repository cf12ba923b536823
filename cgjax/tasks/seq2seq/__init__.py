"""Text to text: the token loss, and scores from a teacher-forced pass followed by greedy decoding."""
