"""Principal components: from cross-products, and for wide tables from their rows or by iteration."""
