// Who decided what, and what came of it.

import { runLink } from "./address.js";
import { isMe } from "./card-parts.js";
import { exact, When } from "./controls.js";
import { translator } from "./language.js";
import { h } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);
const DECIDED = {
  approve: t("Approved by {who}"),
  edit: t("Edited and approved by {who}"),
  reject: t("Rejected by {who}"),
  answer: t("Answered by {who}"),
  happened: t("Settled by {who}: it happened"),
  not_happened: t("Settled by {who}: it did not happen"),
  give_up: t("Given up on by {who}"),
  expired: t("Expired: nobody decided in time"),
  withdrawn: t("Withdrawn before it was decided"),
};
const UNTAKEN = {
  approve: t("Your approval was not taken."),
  edit: t("Your edit was not taken."),
  reject: t("Your rejection was not taken."),
  answer: t("Your answer was not taken."),
};
/** For each stage of a call: its tone, what is said of one, and what of several. */
const STAGES = {
  due: ["waiting", t("It has not run yet."), t("{n} not run yet")],
  running: ["running", t("It is running…"), t("{n} running")],
  asked_again: ["waiting", t("It was not run on this decision, and asks again."), t("{n} asked again")],
  asking: ["waiting", t("It has stopped to ask a question."), t("{n} stopped to ask")],
  not_run: ["plain", t("It was not run."), t("{n} not run")],
  refused: ["bad", t("It was refused, and did not run."), t("{n} refused")],
  sent_back: ["bad", t("It did not run, and went back to the agent."), t("{n} sent back")],
  repeat: ["plain", t("It had run already, so it was not run again."), t("{n} had run already")],
  done: ["good", t("It took effect."), t("{n} took effect")],
  failed: ["bad", t("It failed, and did not take effect."), t("{n} failed")],
  unknown: ["bad", t("It is not known whether it took effect."), t("{n} in doubt")],
  undone: ["waiting", t("It took effect, and was then undone."), t("{n} undone")],
};

export function Outcome({ card, act, onRunPage, standstill }) {
  const { decision, fate } = card;
  const [tone, said] = stageOf(card);
  return h(
    `div.outcome.${tone}`,
    { role: "status", tabindex: -1 },
    h(TooLate, { act, decisions: [decision] }),
    h(
      "p.decided",
      h("strong", decidedBy(decision)),
      h(When, { at: decision.at }),
      !onRunPage && h(RunLink, { about: card }),
    ),
    decision.message && h("blockquote", exact(decision.message)),
    decision.grant && h("p.soft", granted(decision.grant)),
    said && h("p.stage", h("b", said), " ", exact(fate.why)),
    fate.stage === "due" && h(Standstill, { why: standstill ?? act?.note, onRunPage }),
  );
}

export function BatchOutcome({ batch, tally, act, onRunPage, standstill }) {
  const { decisions, stages, waiting, troubled } = tally;
  const counts = Object.entries(stages).map(([stage, n]) => t(STAGES[stage][2], { n }));
  if (waiting) counts.push(t("{n} still waiting", { n: waiting }));
  const tone = troubled.length ? "bad" : stages.due ? "waiting" : stages.done ? "good" : "plain";
  const trouble = ({ call, stage, why }) =>
    h("li", h("code", exact(call)), " ", h("b", STAGES[stage][1]), " ", exact(why));
  return h(
    `div.outcome.${tone}`,
    { role: "status", tabindex: -1 },
    h(TooLate, { act, decisions }),
    h(
      "p.decided",
      decisions.map((each) => h("strong", `${decidedBy(each)} (${each.count})`)),
      !onRunPage && h(RunLink, { about: batch }),
    ),
    h("p.stage", h("b", counts.join(" · "))),
    troubled.length > 0 && h("ul", troubled.map(trouble)),
    stages.due && h(Standstill, { why: standstill ?? act?.note, onRunPage }),
  );
}

/** Says that what this person did, or was about to do, came after another decision. */
function TooLate({ act, decisions }) {
  const isOwn = ({ type, by }) => type === act.untaken && by?.split(" and ").some(isMe);
  if (!act?.untaken || (act.unsure && decisions.some(isOwn))) return null;
  const said = UNTAKEN[act.untaken] ?? t("Your decision was not taken.");
  return h("p.late", { role: "alert" }, said, " ", t("This came first:"));
}

/** Why a decision is not acted on. A run's page says that above its cards. */
const Standstill = ({ why, onRunPage }) => !onRunPage && Boolean(why) && h("p.notice", why);

const RunLink = ({ about }) => h("a", { href: runLink(about.thread_id) }, t("Open the run"));

const decidedBy = ({ type, by }) => t(DECIDED[type], { who: by ?? t("someone unnamed") });

function stageOf({ kind, tool, decision, fate: { stage, why } }) {
  const isCall = tool && kind === "approval";
  if (stage === "taken") return [decision.by && decision.type !== "reject" ? "good" : "plain"];
  if (stage === "due" && !isCall) return ["waiting", t("The run has not taken this up yet.")];
  if (stage === "failed" && kind === "doubt") return ["plain", t("That attempt did not take effect.")];
  return stage === "done" && why ? ["waiting", STAGES.done[1]] : STAGES[stage];
}

function granted({ calls, vary, at_most }) {
  const any = vary.map((name) => t("any {name}", { name }));
  const bounds = Object.entries(at_most).map(([name, most]) => t("{name} up to {most}", { name, most }));
  return [t("Granted {n} more like it", { n: calls }), ...any, ...bounds].join(" · ");
}
