"""External systems and file formats as plain values. An adapter imports nothing from the other packages."""
