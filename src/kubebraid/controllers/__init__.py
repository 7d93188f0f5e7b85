"""The controllers that ship, written on the public library alone."""
