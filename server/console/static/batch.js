// Like requests as one card: what they have in common, what stands out, and one decision for all.

import { Call, Meta, Preview, Reasons, useDecision } from "./card-parts.js";
import { Button, exact, Problem } from "./controls.js";
import { RejectForm } from "./decision-forms.js";
import { translator } from "./language.js";
import { BatchOutcome } from "./outcome.js";
import { useFocusOnOutcome } from "./request.js";
import { h, useState } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);

export function BatchCard({ batch, tally, act, onAct, onShowEach, onRunPage, standstill }) {
  const [decide, sending] = useDecision({ id: batch.id, thread: batch.thread_id }, onAct);
  const [waits, odd] = [!tally, Object.values(batch.outliers)];
  const showEach = onShowEach && h(Button, { kind: "quiet", onClick: onShowEach }, t("Show each"));
  return h(
    `article.card.request.batch.${waits ? "" : "settled"}`,
    { "data-id": batch.id, ref: useFocusOnOutcome(waits) },
    h(Meta, { about: batch, label: t("{n} alike", { n: batch.requests.length }), onRunPage, waits }),
    h(Call, { about: batch }),
    h(Preview, { label: t("Preview of one"), text: batch.preview }),
    h(Reasons, { about: batch, waits, standstill }),
    waits &&
      odd.length > 0 &&
      h(
        "div.odd",
        h("b", t("These stand out, and have cards of their own:")),
        h("ul", odd.map((why) => h("li", exact(why)))),
      ),
    waits
      ? h(Choices, { batch, decide, onAct, showEach })
      : h(BatchOutcome, { batch, tally, act: sending ? null : act, onRunPage, standstill }),
    !waits && showEach && h("div.buttons", showEach),
  );
}

function Choices({ batch, decide, onAct, showEach }) {
  const [[problem, setProblem], [rejecting, setRejecting]] = [useState(""), useState(false)];
  const [n, but] = [batch.requests.length, Object.keys(batch.outliers)];
  const show = (open) => () => (setRejecting(open), onAct(open ? { untaken: "reject" } : null));
  const rejectAll = t("Reject all {n}", { n });
  if (rejecting) {
    const others = h(Button, { onClick: show(false) }, t("Cancel"));
    return h(RejectForm, { card: batch, decide, others, focus: true, label: rejectAll });
  }
  const failed = (error) => setProblem(error.message);
  const approve = (label, kind, more) =>
    batch.choices.includes("approve") &&
    h(Button, { kind, failed, onClick: () => (setProblem(""), decide("approve", more)) }, label);
  const usual = n - but.length;
  return [
    h(Problem, problem),
    h(
      "div.buttons",
      but.length > 0 && usual > 0 && approve(t("Approve the other {n}", { n: usual }), "primary", { but }),
      approve(t("Approve all {n}", { n }), but.length ? "" : "primary"),
      batch.choices.includes("reject") && h(Button, { onClick: show(true) }, rejectAll),
      !batch.choices.length && h("span.soft", t("It waits for an approver.")),
      showEach,
    ),
  ];
}
