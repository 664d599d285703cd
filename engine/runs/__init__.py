"""The kernel: Runs with their Jobs, Tasks, timers, Incidents and history. It knows no process graph."""
