"""A random tree of services with traces, logs and metrics, and one fault in its last minutes."""

import itertools

FAULTS = ("busy", "slow_code", "slow_network", "throws", "returns_early", "dead", "bad_deploy")
NAMES = ("amber", "birch", "cedar", "delta", "ember", "flint", "grove", "heron", "ivory", "jade")
HEALTHY_MINUTES, FAULTY_MINUTES = 24, 3
END = HEALTHY_MINUTES + FAULTY_MINUTES


class System:
    def __init__(self, scene, fault, *, traced=True, size=9):
        self.scene, self.chance, self.fault, self.traced = scene, scene.chance, fault, traced
        self.names = self.chance.sample(NAMES, size)
        self.callees = {name: [] for name in self.names}
        for place, name in enumerate(self.names[1:], 1):
            self.callees[self.chance.choice(self.names[max(0, place - 3) : place])].append(name)
        self.work_ms = {name: self.chance.uniform(2, 40) for name in self.names}
        self.cpu = {name: self.chance.uniform(3, 35) for name in self.names}
        self.culprit = self.chance.choice([n for n in self.names[1:] if self.callees[n] or fault != "returns_early"])
        self.begins = HEALTHY_MINUTES + self.chance.uniform(0, 0.8)
        self._ids = itertools.count(1)

    def play(self):
        for at in range(END):
            for _ in range(self.chance.randint(6, 14)):
                self._request(self.names[0], at + self.chance.uniform(0, 0.9), str(next(self._ids)), None)
            for name in self.names:
                cpu = 97 if self._has("busy", name, at + 0.9) else self.cpu[name] * self.chance.lognormvariate(0, 0.2)
                # Noise that has nothing to do with the fault: a jumpy gauge, and other services' deploys.
                queue = self.chance.choice([1, 1, 1, 1, 2, 3, 40]) * self.chance.uniform(0.8, 1.2)
                self.scene.add("metrics", at + 0.9, "sample", service=name, cpu_pct=float(cpu), queue_depth=queue)
                if self.chance.random() < 0.02:
                    self.scene.deploy(name, at)
        if self.fault == "bad_deploy":
            self.scene.deploy(self.culprit, self.begins - 1)
        return self

    def _has(self, fault, name, at):
        return self.fault == fault and name == self.culprit and at >= self.begins

    def _span(self, name, operation, at, ms, failed, **more):
        if self.traced:
            text = f"{operation} failed after {ms:.1f}ms: error" if failed else f"{operation} took {ms:.1f}ms"
            fields = {"operation": operation, "status": "error" if failed else "ok", "duration_ms": ms, **more}
            self.scene.add("traces", at, text, service=name, **fields)

    def _request(self, name, at, trace, parent):
        """How long it took, and whether it failed."""
        own, ms = str(next(self._ids)), self.work_ms[name] * self.chance.lognormvariate(0, 0.5)
        ms = ms * (12 if self._has("busy", name, at) else 1) + (300 if self._has("slow_code", name, at) else 0)
        broken = self._has("throws", name, at) or self._has("bad_deploy", name, at)
        failed, line = False, f"handled order {self.chance.randrange(99999)}"
        if self.chance.random() < (0.6 if broken else 0.005):
            failed, line = True, "ERROR KeyError: 'region'" if broken else "ERROR client went away"
        elif self._has("returns_early", name, at):
            line = "nothing to do"
        else:
            for callee in self.callees[name]:
                call, start = str(next(self._ids)), at + ms / 60_000
                slow = self._has("slow_network", name, at) or self._has("slow_network", callee, at)
                took, failed = (
                    (1.0, True) if self._has("dead", callee, at) else self._request(callee, start, trace, call)
                )
                took += self.chance.uniform(0.5, 3) + (400 if slow else 0)
                self._span(
                    name, "call", start, took, failed, kind="client", trace_id=trace, span_id=call, parent_id=own
                )
                ms += took
                if failed:
                    line = f"ERROR request to {callee} failed"
                    break
        self._span(name, f"/{name}", at, ms, failed, kind="server", trace_id=trace, span_id=own, parent_id=parent or "")
        self.scene.add("logs", at + ms / 60_000, line, service=name)
        return ms, failed
