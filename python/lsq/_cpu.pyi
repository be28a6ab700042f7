best_level: int
