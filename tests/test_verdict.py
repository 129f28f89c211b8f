from hypothesis import given, settings
from hypothesis import strategies as st

from csa.types.events import Fault, Report
from csa.types.status import Reason
from csa.types.task import Verification
from csa.verdict import Facts, decide

GOOD = Facts(
    report=Report(structured_output={}),
    ready=True,
    exit_code=0,
    wants_schema=True,
    wants_verify=True,
    checks=[Verification("true", True, 0, "")],
)
FAULTS = st.sampled_from(Reason).map(lambda reason: Fault(reason, "It went wrong."))
FLAWS = {
    "stop": FAULTS,
    "unexamined": FAULTS,
    "report": st.one_of(
        st.none(), st.just(Report()), st.sampled_from(Reason).map(lambda r: Report(r, structured_output={}))
    ),
    "survivors": st.just([7]),
    "out_of_scope": st.just(["docs/a"]),
    "checks": st.sampled_from([[], [Verification("false", False, 1, "")]]),
    "disk_full": st.just(True),
}
CIRCUMSTANCES = {
    "launcher_lost": st.booleans(),
    "dismissed": st.booleans(),
    "exit_code": st.sampled_from([None, 0, 1, -9]),
}


def test_good_facts_are_complete():
    assert vars(decide(GOOD)) == {"status": "complete", "reason": None, "error": None}


@settings(max_examples=400)
@given(st.fixed_dictionaries({}, optional=FLAWS).filter(bool), st.fixed_dictionaries(CIRCUMSTANCES))
def test_no_flaw_is_ever_complete(flaws, circumstances):
    verdict = decide(GOOD.copy(**flaws, **circumstances))
    assert verdict.status != "complete" and verdict.error
    assert verdict.reason or verdict.status == "scope-violation"
