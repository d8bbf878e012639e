"""The image track: an image is a canvas, and a crop is a view."""
