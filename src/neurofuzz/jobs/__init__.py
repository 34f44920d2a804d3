"""Every command that spends time is a job, and all jobs have the same life.

`registry` lists them, `options` describes what they take, `life` starts and resumes them, and `run` reads what they
leave. A new job extends `SearchJob`, `SteppedJob` or `RemedyJob`.
"""
