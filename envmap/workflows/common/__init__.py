"""What the two tracks' jobs share: settings, training and comparing."""
