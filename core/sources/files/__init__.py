"""Reads files: in lines, again after they grow, and across rotation."""
