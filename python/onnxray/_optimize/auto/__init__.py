"""``optimize auto``: trying the established tools, and keeping the fastest result that holds."""
