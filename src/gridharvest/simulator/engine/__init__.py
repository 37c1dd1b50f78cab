"""The compiled event loop. `state` describes its tables; the `assembly` package fills them."""
