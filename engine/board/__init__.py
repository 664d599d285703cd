"""The board: facts, the rules that derive more, and a proof for each. Pure: no Django, clock or network.

From text to a `Recipe`:   parser, syntax, rule_checks, shapes, clauses, actions, capability, agent, bare
From rules to facts:       program, planning, search, deriving, relations, facts, proofs; values, functions
What a Case works with:    log, board, results, calls, verdicts, questions, view
Trying a policy on logs:   transcripts, backtest
"""
