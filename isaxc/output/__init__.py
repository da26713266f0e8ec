"""What a run shows and leaves behind: summaries, progress, pictures and its folder."""
