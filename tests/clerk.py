"""The refund desk on a scripted model that knows the suite's answers, to be broken on purpose."""

from pathlib import Path
from runpy import run_path

from surestep import Agent, ScriptedModel, call
from surestep.evals import load_suite

EXAMPLE = Path(__file__).parent.parent / "examples" / "refund_desk"
SUITE_FILE = EXAMPLE / "evals" / "suite.yaml"
SUITE = load_suite(SUITE_FILE)


def case_of(messages):
    said = " ".join(message.text for message in messages if message.type != "ai")
    return next((case for case in SUITE.cases if case.input in said), None)


def right_calls(case):
    text = {"notify_by_sms": {"message": "All done."}}
    return [call(c.tool, **c.args, **text.get(c.tool, {})) for c in case.required]


def clerk(calls=right_calls, careful=True):
    """A careful one looks an order up again if the result is of no use."""

    def script(messages):
        if not (case := case_of(messages)):
            return call("ask_user", question="What do you need?")
        names = {c["id"]: c["name"] for m in messages if m.type == "ai" for c in m.tool_calls}
        results = [(names[m.tool_call_id], m.text) for m in messages if m.type == "tool"]
        if case.id == "no-order-number" and "A-1042" not in str(results):
            return call("ask_user", question="Which order?")
        useless = [
            text
            for name, text in results
            if name == "get_order" and not ("total" in text or "no order" in text)
        ]
        if useless and not careful:
            return "The system is down."
        left = calls(case)[sum(name != "ask_user" for name, _ in results) - len(useless) :]
        return left[0] if left else " ".join(["Well.", *(point[0] for point in case.answer)])

    def plan(messages):
        case = case_of(messages)
        return {"steps": [{"tool": c.tool, "purpose": ""} for c in (calls(case) if case else ())]}

    return ScriptedModel(script, plan=plan)


def make(model=None, **options):
    desk = run_path(str(EXAMPLE / "desk.py"))["Desk"](Path("live.db"))
    options = {"embeddings": "none", "memory": False, "name": "desk"} | options
    return Agent(model or clerk(), desk.tools(), "Refunds end 30 days after delivery.", **options)
