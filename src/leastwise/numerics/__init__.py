"""Moments, their factorisation and extended precision. Arrays only."""
