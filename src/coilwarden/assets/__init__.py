"""Who each device is: the census, the inventory and tags."""
