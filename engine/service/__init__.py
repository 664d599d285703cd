"""What the Console, the REST routes and local workers share, above both drivers."""
