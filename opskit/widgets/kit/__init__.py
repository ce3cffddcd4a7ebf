"""What every page is made of. Nothing here knows of jobs, nodes or actions but their links."""
