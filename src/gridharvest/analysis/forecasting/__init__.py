"""When the jobs in a site's queue will start, and how well such forecasts have done."""
