"""Calls: the journal, the gate that every effect passes, approvals and budgets."""
