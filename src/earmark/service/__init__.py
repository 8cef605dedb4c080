"""HTTP and the page, for `earmark serve`."""
