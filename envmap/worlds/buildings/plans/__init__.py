"""Floor plans: the user's own files, and generated floors."""
