"""Turns series into signals, and decides when a signal is over."""
