"""What `webpte demo` serves beside the built pages."""
