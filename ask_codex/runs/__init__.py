"""The run store, the queue and the service that owns running turns."""
