"""Random processes, built from nested blocks so that each one is valid and its joins are known."""

from itertools import count

from tests.support.documents import human, node, process, task


class Graph:
    def __init__(self, random, depth=3):
        self.random, self.nodes, self._ids = random, [], count()
        self.fork_of = {}  # By join.
        entry = self._block(depth, "done")
        self.source = process(node("first", "condition", rules=[{"else": entry}]), *self.nodes)

    def _id(self):
        return f"n{next(self._ids)}"

    def _add(self, made):
        self.nodes.append(made)
        return made["id"]

    def _block(self, depth, then):
        kinds = [self._row, self._fork, self._fork, self._choice, self._loop, self._gateway] if depth else []
        return self.random.choice([self._leaf, *kinds])(depth - 1, then)

    def _leaf(self, depth, then):
        fields = {"next": then}
        if self.random.random() < 0.4:
            fields["on_error"] = self.random.choice([then, then, "done"])
        if self.random.random() < 0.4:
            fields["on_timeout"] = {"after": "PT1M", "then": self.random.choice([then, then, "done"])}
        return self._add(self.random.choice([task, task, human])(self._id(), **fields))

    def _row(self, depth, then):
        return self._block(depth, self._block(depth, then))

    def _fork(self, depth, then):
        kind, fork = self.random.choice(["parallel", "inclusive"]), self._id()
        join = self._add(node(self._id(), kind, next=then))
        self.fork_of[join] = fork
        starts = [self._block(depth, join) for _ in range(self.random.randint(2, 3))]
        if kind == "parallel":
            return self._add(node(fork, kind, branches=starts))
        return self._add(node(fork, kind, rules=[*map(self._rule, starts[1:]), {"else": starts[0]}]))

    def _rule(self, target):
        return {"if": self.random.choice(["true", "true", "false"]), "then": target}

    def _choice(self, depth, then):
        return self._add(node(self._id(), "condition", rules=[self._rule(self._block(depth, then)), {"else": then}]))

    def _loop(self, depth, then):
        head = self._id()
        back = self._add(node(self._id(), "condition", rules=[self._rule(head), {"else": then}]))
        loop = {"max_iterations": 2, "on_exhausted": "done"}
        return self._add(task(head, next=self._block(depth, back), loop=loop))

    def _gateway(self, depth, then):
        events = [
            {"type": "timer", "duration": f"PT{minutes}M", "next": self._block(depth, then)} for minutes in (1, 2)
        ]
        return self._add(node(self._id(), "event-gateway", events=events))
