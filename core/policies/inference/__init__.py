"""Works out what a file does not say: from its weights' structure first, and then by playing."""
