"""The values of an export's options, which the command line lists without importing torch."""

PRECISIONS = ("f32", "f16")
QUANTIZATIONS = ("int8", "int4")
