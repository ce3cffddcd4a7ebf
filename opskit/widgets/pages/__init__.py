"""One page for each question. They are plain Python, and open no widget."""
