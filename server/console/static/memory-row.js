// One memory: what it says, where it came from, its versions, and what can be done to it.

import { runLink } from "./address.js";
import { post } from "./api.js";
import { Button, Dialog, exact, Pill, Problem, Viewer, When } from "./controls.js";
import { count, localTime, whose } from "./format.js";
import { translator } from "./language.js";
import { useLive } from "./live.js";
import { h, useLayoutEffect, useRef, useState } from "./view.js";
import zh from "./zh/memory.js";

const t = translator(zh);
const POLL_MS = 15000;
const KINDS = {
  preference: t("preference"),
  fact: t("fact"),
  lesson: t("lesson"),
  recipe: t("recipe"),
  knowledge: t("knowledge"),
};
const PAST = { replaced: t("replaced"), forgotten: t("forgotten"), retired: t("retired") };
const CURRENT = { active: t("In use"), review: t("To review") };
const SOURCES = new Map([
  ["user", t("said by the user")],
  ["run", t("learned in a run")],
  ["distilled", t("drawn from several runs")],
  ["added", t("added")],
  ["store", t("put in the store")],
]);

export const nameOf = ({ tenant, user }) => whose(tenant, user || t("shared"));

export function MemoryRow({ memory, isGone, onOwner }) {
  const { id, kind, text, tenant, owner: user, status, evidence } = memory;
  const [[outcome, setOutcome], [dialog, setDialog]] = [useState(), useState()];
  const node = useRef();
  useLayoutEffect(() => void (isGone || setOutcome()), [isGone]);
  async function settle(name, fields, said) {
    const minHeight = `${node.current.offsetHeight}px`;
    await post(name, { id, ...fields });
    setOutcome({ said, minHeight });
  }
  const offer = (label, ...action) => h(Button, { onClick: () => settle(...action) }, label);
  const offers =
    status === "review"
      ? [
          offer(t("Keep"), "review", { accept: true }, t("Kept")),
          offer(t("Discard"), "review", { accept: false }, t("Discarded")),
        ]
      : [
          PAST[status] && offer(t("Restore"), "restore", {}, t("Restored")),
          h(Button, { kind: "quiet", onClick: () => setDialog("forget") }, t("Forget")),
        ];
  const said = outcome?.said ?? (isGone && t("No longer here"));
  const link = (onClick, label) => h(Button, { kind: "link", onClick }, label);
  const onClose = () => setDialog();
  const forgetting = {
    title: t("Forget this?"),
    label: t("Forget"),
    kind: "danger",
    onSubmit: () => settle("forget", {}, t("Deleted")),
    onClose,
  };
  return h(
    `div.row.memory.${said ? "settled" : ""}`,
    { ref: node, style: { minHeight: outcome?.minHeight } },
    h("span.state", h(Pill, { tone: "plain" }, KINDS[kind])),
    h(
      "div.what",
      h("p.prose", exact(text)),
      h(
        "small",
        link(() => onOwner({ tenant, user }), h("bdi", nameOf({ tenant, user }))),
        PAST[status] && ` · ${PAST[status]}`,
        " · ",
        h(Origin, { memory }),
        memory.may_have_versions && !said && [" · ", link(() => setDialog("versions"), t("Versions"))],
      ),
      evidence.length > 0 && h(Evidence, { evidence }),
    ),
    h("div.buttons", said ? h("strong", { role: "status" }, said) : offers),
    dialog === "forget" &&
      h(Dialog, forgetting, h("p.prose", text), h("p.soft", t("It is deleted, and cannot be restored."))),
    dialog === "versions" && h(Viewer, { title: t("Versions"), onClose }, h(Versions, { id })),
  );
}

function Origin({ memory: { source, free_text, standing, tool, score, status, expires, at } }) {
  const { helped, failed } = score ?? {};
  const parts = [
    SOURCES.get(source) ?? source,
    free_text && t("outside text"),
    standing && t("for every answer"),
    tool && t("about {tool}", { tool }),
    helped + failed > 0 &&
      t("runs: helped {helped}, failed {failed}", { helped: count(helped), failed: count(failed) }),
    status === "forgotten" && t("kept until {time}", { time: localTime(expires) }),
  ];
  return [`${parts.filter(Boolean).join(" · ")} · `, h(When, { at })];
}

function Evidence({ evidence }) {
  const item = ({ thread_id, run, what }) =>
    h("li", h("a", { href: runLink(thread_id, run) }, h("bdi", thread_id)), `: ${what}`);
  return h(
    "details.evidence",
    h("summary", t("Runs that it came from: {n}", { n: count(evidence.length) })),
    h("ul", evidence.map(item)),
  );
}

function Versions({ id }) {
  const { data: versions, error } = useLive("memory_versions", { id }, POLL_MS);
  if (!versions) return error ? h(Problem, error.message) : h("p.soft", t("Loading…"));
  const row = (memory) =>
    h(
      "div.row",
      { key: memory.id },
      h(
        "span.state",
        h(Pill, { tone: memory.status === "active" ? "good" : "plain" }, { ...PAST, ...CURRENT }[memory.status]),
      ),
      h("div.what", h("p.prose", exact(memory.text)), h("small", h(Origin, { memory }))),
      h(
        "div.buttons",
        PAST[memory.status] && h(Button, { onClick: () => post("restore", { id: memory.id }) }, t("Restore")),
      ),
    );
  return h("div.versions", versions.map(row));
}
