// One request as a card: what is asked, the ways to decide it, and then what came of it.

import { Call, isMe, Meta, Preview, Reasons, useDecision } from "./card-parts.js";
import { Button, exact, Problem } from "./controls.js";
import { AnswerForm, GrantForm, RejectForm, ReviseForm } from "./decision-forms.js";
import { useDraft } from "./drafts.js";
import { EditForm, QuestionForm } from "./edit-form.js";
import { translator } from "./language.js";
import { Outcome } from "./outcome.js";
import { h, useLayoutEffect, useRef, useState } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);
const KINDS = {
  approval: t("Approval"),
  question: t("Question"),
  doubt: t("Outcome unknown"),
  plan: t("Plan"),
};
const AT_A_CLICK = {
  approve: t("Approve"),
  happened: t("It happened"),
  not_happened: t("It did not happen"),
  give_up: t("Give up"),
};
/** Each form, with the decision that it leads to. */
const FORMS = {
  edit: [EditForm, "edit"],
  revise: [ReviseForm, "reject"],
  reject: [RejectForm, "reject"],
  grant: [GrantForm, "approve"],
};
const AFTER_AN_EDIT = { done: t("Ran"), undone: t("Ran"), running: t("Running") };

export function RequestCard({ card, act, onAct, onRunPage, standstill }) {
  const [decide, sending] = useDecision({ id: card.id }, onAct);
  const [waits, asks, refused] = [!card.decision, card.kind === "question", card.refused_edit];
  const editors = card.edited_by.map((name) => name ?? t("someone unnamed")).join(", ");
  const label = AFTER_AN_EDIT[card.fate?.stage] ?? t("Edited to");
  return h(
    `article.card.request.${waits ? "" : "settled"}`,
    { "data-id": card.id, ref: useFocusOnOutcome(waits) },
    h(Meta, { about: card, label: KINDS[card.kind], onRunPage, waits }),
    asks && h("p.question", card.why),
    !(asks && card.tool === "ask_user") && h(Call, { about: card, label }),
    editors && h("p.needs", t("Edited by {who}.", { who: editors })),
    card.decision?.type !== "edit" && h(Preview, { label: t("Preview"), text: card.preview }),
    h(Reasons, { about: card, waits, standstill }),
    waits &&
      refused &&
      h(
        "p.refused",
        { role: "alert" },
        h("b", t("The edit by {who} was refused, and nothing ran.", { who: refused.by ?? t("someone unnamed") })),
        " ",
        exact(refused.why),
        h("code", exact(refused.changes)),
      ),
    waits
      ? h(Choices, { card, decide, onAct })
      : h(Outcome, { card, act: sending ? null : act, onRunPage, standstill }),
  );
}

/** A hook: the card's ref. The focus stays in a card whose buttons give way to its outcome. */
export function useFocusOnOutcome(waits) {
  const node = useRef();
  const hadFocus = node.current?.contains(document.activeElement);
  useLayoutEffect(() => {
    if (hadFocus) node.current.querySelector(".outcome")?.focus({ preventScroll: true });
  }, [waits]);
  return node;
}

function Choices({ card, decide, onAct }) {
  const { choices, refused_edit: refused } = card;
  const offers = {
    edit: choices.includes("edit") && t("Edit"),
    revise: card.revisable && (card.kind === "plan" ? t("Change the plan") : t("Ask for changes")),
    reject: choices.includes("reject") && t("Reject"),
    grant: card.grants && t("More like this"),
  };
  const [open, setOpen, dropOpen] = useDraft(`form ${card.id}`, refused && isMe(refused.by) ? "edit" : "");
  const [[problem, setProblem], [focus, setFocus]] = [useState(""), useState(false)];
  function show(name) {
    (setOpen(name), setProblem(""), setFocus(true));
    onAct(name ? { untaken: FORMS[name][1] } : null);
  }
  if (offers[open]) {
    const send = async (...decision) => (await decide(...decision), dropOpen());
    const others = h(Button, { onClick: () => show("") }, t("Cancel"));
    return h(FORMS[open][0], { card, decide: send, others, focus });
  }
  const opener = (name) =>
    offers[name] &&
    h(Button, { key: name, kind: name === "grant" ? "quiet" : "", onClick: () => show(name) }, offers[name]);
  if (choices.includes("answer")) {
    return h(card.form ? QuestionForm : AnswerForm, { card, decide, others: opener("reject") });
  }
  const button = (choice) =>
    h(
      Button,
      {
        key: choice,
        kind: choice === "approve" ? "primary" : "",
        onClick: () => (setProblem(""), decide(choice)),
        failed: (error) => setProblem(error.message),
      },
      choice === "approve" && refused ? t("Approve as proposed") : AT_A_CLICK[choice],
    );
  return [
    h(Problem, problem),
    h(
      "div.buttons",
      card.approved_by.some(isMe) && h("strong", { role: "status" }, t("You have approved.")),
      choices.filter((choice) => choice in AT_A_CLICK).map(button),
      Object.keys(offers).map(opener),
      !choices.length && h("span.soft", t("It waits for an approver.")),
    ),
  ];
}
