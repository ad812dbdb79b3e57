"""Reading and writing files safely, and the formats of those that are not logs."""
