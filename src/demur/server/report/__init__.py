"""`demur report`: what the gate did with alerts, by day and by rule. It needs no server and no extra."""
