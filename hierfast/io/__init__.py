"""The files that users bring. Each package chooses among its formats, which have a module each."""
