"""Talking to one API server: credentials, requests, discovery, list and watch."""
