"""Measures tilings of single ops, for the rules in web/src/codegen/tiling.ts."""
