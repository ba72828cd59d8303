"""The methods of `Client`, in one module for each resource of the API."""
