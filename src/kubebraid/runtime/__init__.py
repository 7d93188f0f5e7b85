"""The library: informers, clients and controllers for many clusters. Import its names from `kubebraid`."""
