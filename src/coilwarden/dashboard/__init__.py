"""The dashboard's pages, and who may use them."""
