"""What a grid of cells shows: learning curves, spread over draws, and the effect of each setting."""
