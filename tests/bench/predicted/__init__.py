"""The programs whose changes `predictions.py` predicts, and then makes."""
