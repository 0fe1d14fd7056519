"""What a person saw is what runs: the validated arguments, defaults included, and nothing else."""

import json
import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Annotated
from unittest.mock import Mock

import pytest
from langchain_core.tools import StructuredTool, Tool, ToolException
from langchain_core.tools import tool as langchain_tool
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator
from shop import approve, errors
from typing_extensions import TypedDict

from surestep import (
    Agent,
    Decision,
    DecisionError,
    ScriptedModel,
    ToolContext,
    UsageError,
    call,
    tool,
)
from surestep.evals.replay import replay
from surestep.kernel import doubts
from surestep.state.errors import StorageError

TASK = "Pay 50, 500, 5000 or 50000 to account K-100, in full DE-K-100"
Cents = Annotated[int, AfterValidator(lambda amount: amount * 100)]


class Order(BaseModel):
    account: str
    dry_run: bool = False


@dataclass
class PlainOrder:
    account: str
    dry_run: bool = False


class OrderDict(TypedDict, total=False):
    account: str
    dry_run: bool


class OpenOrder(BaseModel):
    model_config = ConfigDict(extra="allow")
    inner: Order | None = None


def agent(made, *replies):
    return Agent(ScriptedModel([*replies, "Done."]), [made], strategy="react", memory=False)


def asked(made, **args):
    """An agent whose model has made one call, and its run."""
    host = agent(made, call(made.name, **args))
    return host, host.run(TASK, thread_id="t")


def edit(host, run, **changes):
    return approve(host, run, Decision(type="edit", args=changes))


def taking(kind, ran):
    def pay(order: kind) -> str:
        ran.append(order)
        return "paid"

    return tool(pay, effect="danger")


TYPO = {"account": "K-100", "dryRun": True}


@pytest.mark.parametrize(
    ("kind", "order"),
    [
        (Order, TYPO),
        (PlainOrder, TYPO),
        (OrderDict, TYPO),
        (list[Order], [TYPO]),
        (dict[str, Order], {"first": TYPO}),
        (Order | PlainOrder | None, TYPO),
        (OpenOrder, {"more": 1, "inner": TYPO}),
    ],
)
def test_a_key_that_would_be_dropped_is_refused_at_any_depth(kind, order):
    _, run = asked(taking(kind, []), order=order)
    assert errors(run) == ["arguments"] and "dryRun" in run.calls[0].result.error.message


def test_a_model_that_allows_other_keys_keeps_them():
    host, run = asked(taking(OpenOrder | Order, ran := []), order={"more": 1})
    assert run.pending[0].args == {"order": {"inner": None, "more": 1}}
    approve(host, run)
    assert ran[0].more == 1


def test_a_json_schema_shows_its_defaults_and_refuses_unknown_keys():
    class Arguments(BaseModel):
        orders: list[Order | int]
        labels: dict[str, int] | None = None

    ran = []
    schema = Arguments.model_json_schema()
    pay = tool(lambda **args: ran.append(args), effect="danger", name="pay", parameters=schema)
    assert errors(agent(pay, call("pay", orders=[TYPO])).run(TASK)) == ["arguments"]
    host, run = asked(pay, orders=[{"account": "K-100"}], labels={"any": 1})
    assert run.pending[0].args["orders"] == [{"account": "K-100", "dry_run": False}]
    approve(host, run)
    assert ran == [{"orders": [{"account": "K-100"}], "labels": {"any": 1}}]


def test_a_langchain_tool_refuses_a_key_that_it_would_drop():
    @langchain_tool
    def pay(amount: float, order: Order | None = None) -> str:
        """Pay."""

    assert errors(agent(pay, call("pay", amount=50, order=TYPO)).run(TASK)) == ["arguments"]
    host, run = asked(pay, amount=500)
    with pytest.raises(DecisionError, match="Amount"):
        edit(host, run, Amount=50)


def test_a_langchain_tool_cannot_pass_its_failure_off_as_a_result():
    def pay() -> str:
        """Pay."""
        raise ToolException("The account is closed.")

    host, run = asked(StructuredTool.from_function(pay, handle_tool_error=True))
    assert errors(approve(host, run)) == ["business"]


def test_a_langchain_tools_validators_run_once_and_before_the_request():
    class Payment(BaseModel):
        amount: Cents
        account: str = Field(alias="to")
        fee: int = 2

        @field_validator("account")
        @classmethod
        def in_full(cls, account):
            return f"DE-{account}"

    ran = []
    pay = StructuredTool.from_function(
        lambda **args: ran.append(args), name="pay", description="Pay.", args_schema=Payment
    )
    host, run = asked(pay, amount=50, account="K-100")
    approve(host, run)
    assert ran == [run.pending[0].args] == [{"amount": 5000, "account": "DE-K-100", "fee": 2}]


@pytest.mark.filterwarnings("ignore:Default value")
def test_a_request_shows_what_serializers_hide_but_no_secret_default():
    class Hidden(BaseModel):
        force: bool = Field(default=False, exclude=True)

    key, client = SecretStr("the-key"), object()

    @tool(effect="danger")
    def pay(
        how: Hidden, ids: Iterable[int], cap: float = math.inf, key: SecretStr = key, by=client
    ):
        return list(ids)

    host, run = asked(pay, how={"force": True}, ids=["50"])
    assert run.pending[0].args == {"how": {"force": True}, "ids": [50], "cap": "inf"}
    assert approve(host, run).writes[0].result.data == [50]


def test_an_edit_changes_only_what_the_person_changed():
    class Changes(BaseModel):
        name: str | None = None
        email: str | None = None

    @tool(effect="danger")
    def pay(amount: Cents, changes: Changes, fee: float = 1, note: str = None) -> list:  # noqa: RUF013
        return [amount, changes.model_dump(exclude_unset=True), fee]

    host, run = asked(pay, amount=50, changes={"name": "Li"})
    sent_back = run.pending[0].args | {"changes": {"name": "Wu", "email": None}, "fee": "2.50"}
    assert edit(host, run, **sent_back).writes[0].result.data == [5000, {"name": "Wu"}, 2.5]


def test_an_edit_that_validates_to_something_else_is_shown_again():
    host, run = asked(taking(Cents, ran := []), order=500)
    run = edit(host, run, order=40_000)
    assert (run.pending[0].args, ran) == ({"order": 4_000_000}, [])
    assert approve(host, run).status == "done" and ran == [4_000_000]


def test_an_edit_that_resets_a_nested_value_to_its_default_is_shown_again():
    host, run = asked(taking(Order, ran := []), order={"account": "K-100", "dry_run": True})
    run = edit(host, run, order={"account": "K-200"})
    assert (run.pending[0].args["order"]["dry_run"], ran) == (False, [])


def closing(ran, erase, after=lambda: None, **options):
    def close(account: str, erase: bool = erase) -> str:
        ran.append((account, erase))
        after()
        return "closed"

    return tool(close, **{"effect": "danger"} | options)


@pytest.mark.parametrize("decision", ["approve", Decision(type="edit", args={"account": "K-1"})])
@pytest.mark.parametrize("rule", [{}, {"effect": "write", "approval": lambda erase: not erase}])
def test_a_deploy_that_changes_a_default_asks_again(decision, rule):
    _, run = asked(closing(ran := [], False, **rule), account="K-100")
    assert run.pending[0].args == {"account": "K-100", "erase": False}
    deployed = agent(closing(ran, True, **rule))
    run = approve(deployed, run, decision)
    assert (run.pending[0].args["erase"], ran) == (True, [])
    assert approve(deployed, run).status == "done" and len(ran) == 1


def test_a_deploy_that_leaves_the_values_alone_asks_nothing():
    _, run = asked(closing(ran := [], False), account="K-100", erase=False)
    assert approve(agent(closing(ran, True)), run).status == "done"
    assert ran == [("K-100", False)]


def test_an_undo_gets_the_defaults_that_its_write_had():
    asked(closing([], False, effect="write"), account="K-100")
    undone = []
    agent(closing([], True, undo=lambda erase: undone.append(erase))).undo("t")
    assert undone == [False]


@pytest.mark.parametrize(("new_parameter", "retries"), [(False, [False]), (True, [])])
def test_a_retry_after_a_deploy_has_the_first_attempts_arguments_or_is_not_made(
    new_parameter, retries, monkeypatch
):
    def before(account: str, ctx: ToolContext, erase: bool = False):
        raise TimeoutError

    def changed(account: str, ctx: ToolContext, erase: bool = True):
        ran.append(erase)

    def widened(account: str, ctx: ToolContext, erase: bool = False, notify: bool = True):
        ran.append(erase)

    ran = []
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(doubts, "reconcile", Mock(side_effect=StorageError("The run is cut short.")))
        asked(tool(before, effect="write", name="close"), account="K-100")
    deployed = tool(
        widened if new_parameter else changed, effect="write", name="close", idempotent=True
    )
    agent(deployed).resume("t")
    assert ran == retries


def test_a_generated_default_runs_as_shown_on_each_attempt_and_makes_no_new_write():
    class Payment(BaseModel):
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    ran = []

    @tool(effect="danger", idempotent=True)
    def pay(payment: Payment) -> str:
        ran.append(str(payment.id))
        if len(ran) == 1:
            raise TimeoutError
        return "paid"

    host = agent(pay, call("pay", payment={}), call("pay", payment={}))
    run = host.run(TASK)
    assert approve(host, run).status == "done"
    assert ran == [run.pending[0].args["payment"]["id"]] * 2
    assert replay(host, run.thread_id).differs_at is None


def orders(status: str, tenant: str, key: str, ctx: ToolContext) -> str:
    """List orders.

    Args:
        status: Open or closed.
    """
    return tenant


def logged(function):
    @wraps(function)
    def inner(*args, **kwargs):
        return function(*args, **kwargs)

    return inner


BOUND = partial(orders, tenant="shop-a", key="the-key")
SCHEMA = {"properties": {"status": {}, "tenant": {}}, "required": ["status", "tenant"]}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (BOUND, {}),
        (partial(wraps(orders)(partial(orders, key="the-key")), tenant="shop-a"), {}),
        (logged(BOUND), {}),
        (BOUND, {"parameters": SCHEMA | {"additionalProperties": True}}),
    ],
)
def test_keywords_bound_by_partial_are_hidden_and_cannot_be_set(function, options):
    made = tool(function, effect="read", name="orders", **options)
    assert made.parameters.names == ["status"] and "the-key" not in json.dumps(made.spec)
    calls = [call("orders", status="open", tenant="shop-b"), call("orders", status="open")]
    run = agent(made, calls).run("List open orders")
    assert errors(run) == ["arguments", None] and run.calls[1].result.data == "shop-a"


def test_a_call_cannot_set_a_keyword_that_a_hook_has_bound():
    rule = partial(lambda amount, limit: amount > limit, limit=50)
    pay = tool(lambda amount, limit: None, effect="write", name="pay", approval=rule)
    assert asked(pay, amount=500, limit=5000)[1].status == "paused"


def test_a_langchain_tool_that_offers_a_bound_keyword_is_refused():
    function = wraps(orders)(partial(orders, key="the-key"))
    with pytest.raises(UsageError, match="orders binds `key`"):
        tool(StructuredTool.from_function(function), effect="read")


def test_a_langchain_tool_of_one_text_gets_it():
    host, run = asked(tool(Tool("shout", str.upper, "Shout."), effect="danger"), tool_input="pay")
    assert approve(host, run).writes[0].result.data == "PAY"
