"""Changes on their way from a database to the view."""
