// What the cards of requests and of batches share.

import { runLink } from "./address.js";
import { post } from "./api.js";
import { exact, Pill, When } from "./controls.js";
import { whose } from "./format.js";
import { translator } from "./language.js";
import { session } from "./session.js";
import { h, useRef, useState } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);
const SOURCES = {
  user: t("from the user"),
  edit: t("from an edit"),
  instructions: t("from the instructions"),
  result: t("from a result"),
  free_text: t("from free text"),
  nowhere: t("from nowhere"),
};
const CONCERNS = {
  invented: t("nobody gave this value"),
  planted: t("only outside text gave this"),
  dictated: t("outside text asked for this"),
  private: t("it holds a secret"),
};

export const isMe = (name) => name === session.get().me?.user;

/**
 * A hook: `[decide, sending]`. A decision counts as `untaken` until the server has taken it, so one
 * that loses to another person's is known as such, whatever becomes of this page.
 */
export function useDecision(about, onAct) {
  const [[sending, setSending], taken] = [useState(false), useRef()];
  async function decide(choice, more = {}) {
    const decision = { ...about, choice, ...more };
    if (taken.current === JSON.stringify(decision)) return; // Pressed again before the redraw.
    setSending(true);
    onAct({ untaken: choice, unsure: true });
    try {
      const { note } = await post("decide", decision);
      taken.current = JSON.stringify(decision);
      onAct({ note });
    } catch (error) {
      onAct({ untaken: choice, unsure: !(error.status < 500) });
      throw error;
    } finally {
      setSending(false);
    }
  }
  return [decide, sending];
}

export function Meta({ about, label, onRunPage, waits }) {
  const owner = whose(about.tenant, about.user);
  return h(
    "div.meta",
    h(Pill, { tone: about.kind }, label),
    !onRunPage &&
      h(
        "a.task",
        { href: runLink(about.thread_id) },
        owner && h("b", h("bdi", owner)),
        h("bdi", about.task),
      ),
    h(
      "span.times",
      waits && about.expires && [t("expires"), " ", h(When, { at: about.expires }), " · "],
      h(When, { at: about.at }),
    ),
  );
}

/** A tool and its arguments. One that was edited shows what was proposed, then `label` and itself. */
export function Call({ about: { tool, summary, arguments: given }, label }) {
  function row(argument) {
    const { name, was, origins = [] } = argument;
    const shown = was
      ? h(
          `div.change.${`${was.text}${argument.text}`.includes("\n") ? "tall" : ""}`,
          h("small", t("Proposed")),
          h("div.was", difference("del", was, argument, tool)),
          h("small", label),
          h("div", difference("ins", argument, was, tool)),
        )
      : value(argument, tool);
    return h("div", { key: name }, h("dt", exact(name)), h("dd", shown, h("div.origins", origins.map(origin))));
  }
  return [tool && h("h2", h("code", tool), h("span.soft", summary)), h("dl.arguments", given.map(row))];
}

export const Preview = ({ label, text }) =>
  text != null && h("dl.arguments.preview", h("div", h("dt", label), h("dd", h("code", exact(text)))));

/** Why it asks, who must still approve, and why a decision would not be carried out here. */
export const Reasons = ({ about: { kind, why, waits_for }, waits, standstill }) => [
  kind !== "question" && h("p.why", h("b", t("Why it asks:")), " ", why),
  waits && waits_for && h("p.needs", waits_for),
  waits &&
    standstill &&
    h("p.notice", h("b", t("You can decide, but the run cannot go on here.")), " ", standstill),
];

function value({ text, quoted, items }, tool) {
  if (items) return h("ol", items.map((item) => h("li", h("code", exact(item)))));
  if (text == null) return h("span.soft", t("not given"));
  return h(`code.${quoted && tool ? "quoted" : ""}`, exact(text));
}

/** One side of a change. In a value of several lines, only those that the other lacks are marked. */
function difference(tag, own, other, tool) {
  const [lines, same] = [own.text?.split("\n") ?? [], new Set(other.text?.split("\n"))];
  if (lines.length < 2) return h(tag, value(own, tool));
  const marked = (line, place) => [place > 0 && "\n", same.has(line) ? exact(line) : h(tag, exact(line))];
  return h(`code.${own.quoted ? "quoted" : ""}`, lines.map(marked));
}

const origin = ({ part, source, detail, concern }) =>
  h(
    `small.${concern ? "concern" : ""}`,
    part && `${part} `,
    SOURCES[source],
    detail && ` (${detail})`,
    concern && `: ${CONCERNS[concern]}`,
  );
