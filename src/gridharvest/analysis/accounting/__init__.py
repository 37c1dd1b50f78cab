"""The site's books: what was used and charged, what is left of each allocation, and how full the machines were."""
