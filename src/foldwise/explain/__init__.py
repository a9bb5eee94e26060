"""Why a fitted workflow predicts what it does."""
