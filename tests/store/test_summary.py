import pytest

from neurofuzz.store.summary import Summary


@pytest.mark.parametrize(
    ("verdicts", "keys", "passed", "exit_code"),
    [
        (["not_found", "proved"], {}, True, 0),
        ([], {}, False, 3),
        (["not_found", "not_checked"], {}, False, 3),
        (["not_found"], {"doubts": ["The output ignores the input."]}, False, 3),
        (["proved"], {"status": "interrupted"}, False, 3),
        (["violated", "not_checked"], {"status": "failed"}, False, 1),
        (["proved", "not_found"], {"needs_proof": True}, False, 3),
        (["proved"], {"needs_proof": True}, True, 0),
        (["violated"], {"expects_violations": True}, False, 0),
        (["violated"], {"expects_violations": True, "status": "interrupted"}, False, 3),
        # As the first release wrote them.
        (["not_found"], {"job": "prove"}, False, 3),
        (["violated"], {"job": "estimate"}, False, 0),
        # A stored verdict is worked out again, never believed.
        (["violated"], {"passed": True, "exit_code": 0}, False, 1),
    ],
)
def test_what_passes_and_the_exit_code(verdicts, keys, passed, exit_code):
    limits = {f"limit{number}": {"verdict": verdict} for number, verdict in enumerate(verdicts)}
    summary = Summary.model_validate({"status": "finished", "limits": limits} | keys)
    for each in (summary, Summary.model_validate_json(summary.model_dump_json())):
        assert (each.passed, each.exit_code) == (passed, exit_code)
