"""Tools for maintainers, which write the files that the package ships."""
