"""Tables, times and text as people really save them."""
