"""`cbo ablate`: its variants, their stored runs, and the tables and plot of a comparison."""
