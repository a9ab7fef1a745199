"""One pass through any model, and the geometry that scores share."""
