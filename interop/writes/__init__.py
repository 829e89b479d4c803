"""What the tests of writing share."""
