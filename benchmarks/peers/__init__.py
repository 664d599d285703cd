"""The same work in other engines. These run in their own environment, which has no Rulith."""
