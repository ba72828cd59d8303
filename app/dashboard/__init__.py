"""The pages. They call the same services as the API, and add no rule of their own."""
