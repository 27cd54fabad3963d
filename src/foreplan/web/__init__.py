"""The page behind `foreplan serve`. Its routes are private to it, and may change in any release."""
