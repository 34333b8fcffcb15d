"""Scheduling and execution of reconcile jobs."""
