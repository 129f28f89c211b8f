from hypothesis import given, settings
from hypothesis import strategies as st

from csa.types.events import Fault, Report
from csa.types.status import Reason
from csa.types.task import Verification
from csa.verdict import Facts, decide, is_ready_for_review, is_ready_for_verify

PASS, FAILURE = Verification("true", True, 0, ""), Verification("false", False, 1, "")
GOOD = Facts(
    report=Report(structured_output={"outcome": "done"}),
    ready=True,
    exit_code=0,
    wants_schema=True,
    wants_verify=True,
    wants_checks=2,
    checks=[PASS, PASS],
    delegated=True,
    wants_review=True,
    review={"verdict": "approve", "findings": []},
)
FAULTS = st.sampled_from(Reason).map(lambda reason: Fault(reason, "It went wrong."))
BAD_REPORTS = [None, Report(), *(Report(structured_output={"outcome": word}) for word in ("partial", "blocked"))]
BAD_REVIEWS = [
    None,
    {"verdict": "inconclusive", "findings": []},
    {"verdict": "approve", "findings": [{"severity": "high"}]},
]
# Any one of these is enough to keep an attempt from being complete.
WORKER_FLAWS = {
    "report": st.sampled_from(BAD_REPORTS) | st.sampled_from(Reason).map(lambda r: Report(r, structured_output={})),
    "never_confined": st.just("No namespace."),
}
FLAWS = {
    "stop": FAULTS,
    "unexamined": FAULTS,
    "survivors": st.just([7]),
    "out_of_scope": st.just(["docs/a"]),
    "checks": st.sampled_from([[], [PASS], [FAILURE, PASS], [PASS, FAILURE], [PASS, PASS.copy(ok=False)]]),
    "wants_checks": st.just(3),
    "verify_changed_work": st.just(["src/a"]),
    "unproven": st.just("No test needs it."),
    "conflicts": st.just(["src/a"]),
    "has_work": st.just(False),
    "review": st.sampled_from(BAD_REVIEWS),
    "disk_full": st.just(True),
}
# None of these can make up for a flaw.
CIRCUMSTANCES = {
    "launcher_lost": st.booleans(),
    "dismissed": st.booleans(),
    "ready": st.booleans(),
    "stuck": st.booleans(),
    "exit_code": st.sampled_from([None, 0, 1, -9]),
    "stderr": st.sampled_from(["", "Oops."]),
    "misread": st.sampled_from([None, "A message could not be read."]),
    "git_changes": st.sampled_from([{}, {"docs/a": "a hook"}]),
}
DEMANDS = {"has_worker", "wants_schema", "wants_verify", "wants_review", "delegated"}


def is_refused(facts):
    verdict = decide(facts)
    return verdict.status != "complete" and verdict.error and (verdict.reason or verdict.status == "scope-violation")


def test_good_facts_are_complete():
    assert vars(decide(GOOD)) == {"status": "complete", "reason": None, "error": None}
    assert decide(GOOD.copy(has_worker=False, report=None, exit_code=None, ready=False)).status == "complete"


def test_every_fact_is_tried():
    assert set(vars(GOOD)) == {*FLAWS, *WORKER_FLAWS, *CIRCUMSTANCES, *DEMANDS}


@settings(max_examples=30)
@given(st.fixed_dictionaries(FLAWS), st.fixed_dictionaries(WORKER_FLAWS))
def test_each_flaw_alone_is_enough(flaws, worker_flaws):
    for name, value in {**flaws, **worker_flaws}.items():
        assert is_refused(GOOD.copy(**{name: value})), name
    for name, value in flaws.items():
        assert is_refused(GOOD.copy(has_worker=False, report=None, **{name: value})), name
    assert is_refused(GOOD.copy(exit_code=1))


@settings(max_examples=200)
@given(st.fixed_dictionaries({}, optional=FLAWS | WORKER_FLAWS).filter(bool), st.fixed_dictionaries(CIRCUMSTANCES))
def test_no_flaw_is_ever_complete(flaws, circumstances):
    assert is_refused(GOOD.copy(**flaws, **circumstances))


def test_the_steps_are_judged_in_their_order():
    facts = GOOD.copy(conflicts=["a"], verify_changed_work=["a"], checks=[FAILURE], unproven="Why.", review=None)
    mends = [
        ("not_done", {"conflicts": []}),
        ("verify_changed_work", {"verify_changed_work": []}),
        ("verify_failed", {"checks": [PASS, PASS]}),
        ("unproven", {"unproven": None}),
    ]
    assert not is_ready_for_verify(facts)
    for reason, mend in mends:
        assert decide(facts).reason == reason and not is_ready_for_review(facts)
        facts = facts.copy(**mend)
    assert is_ready_for_review(facts)
