# The clean test set alone.
{}
