"""The decisions of a tick: what to judge, whom to wake, when to hand off, when an incident is over."""
