"""What a user asks for: recipes, studies, tunings, and the files that hold them."""
