// Memory: search, review and forget.

import { useQuery } from "./address.js";
import { post } from "./api.js";
import { Button, Dialog, Empty, exact, Heading, Pill, SearchBox, Tabs, When } from "./controls.js";
import { whose } from "./format.js";
import { translator } from "./language.js";
import { useLive } from "./live.js";
import { h, useMemo, useRef, useState } from "./view.js";
import zh from "./zh/memory.js";

const t = translator(zh);
const [POLL_MS, PAGE] = [15000, 200];
const STATUSES = [
  ["active", t("In use")],
  ["review", t("To review")],
];
const KINDS = {
  preference: t("preference"),
  fact: t("fact"),
  lesson: t("lesson"),
  recipe: t("recipe"),
  knowledge: t("knowledge"),
};
const SOURCES = new Map([
  ["user", t("said by the user")],
  ["run", t("learned in a run")],
  ["added", t("added")],
]);
const EMPTY = {
  active: [t("Nothing is remembered here"), t("Preferences, facts and lessons appear here.")],
  review: [
    t("Nothing to review"),
    t("What outside text may have shaped waits here before any run uses it."),
  ],
};
const ANYONE = { tenant: "", user: "", shared: "" };
const filterFor = ({ tenant, user }) => ({
  tenant: tenant ?? "",
  user: user ?? "",
  shared: user ? "" : "true",
});
const nameOf = ({ tenant, user }) => whose(tenant, user || t("shared"));

export function MemoryPage() {
  const [query, change] = useQuery({ status: "active", words: "", ...ANYONE });
  const { status, words, ...owner } = query;
  return [
    h(Heading, { title: t("Memory") }),
    h(
      "div.filters",
      h(Tabs, { options: STATUSES, value: status, onChange: (status) => change({ status }) }),
      h(
        "div.buttons",
        h(OwnerFilter, { owner, change }),
        h(SearchBox, { label: t("Search memory"), value: words, onChange: (words) => change({ words }) }),
      ),
    ),
    h(Memories, { query, change, key: JSON.stringify(query) }),
  ];
}

function OwnerFilter({ owner, change }) {
  const known = useLive("memory_owners", {}, POLL_MS).data ?? [];
  const isSet = owner.user || owner.shared;
  const options = new Map([
    [JSON.stringify(ANYONE), t("Every owner")],
    ...[...known, ...(isSet ? [owner] : [])].map((o) => [JSON.stringify(filterFor(o)), nameOf(o)]),
  ]);
  if (known.length < 2 && !isSet) return null;
  return h(
    "select",
    {
      "aria-label": t("Owner"),
      value: JSON.stringify(isSet ? filterFor(owner) : ANYONE),
      onChange: ({ target }) => change(JSON.parse(target.value)),
    },
    [...options].map(([value, name]) => h("option", { value, key: value }, name)),
  );
}

/** A row keeps its place until the filter changes, so no other slides under the pointer. */
function Memories({ query, change }) {
  const asked = Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  const { data: found, error } = useLive("memories", asked, POLL_MS);
  const seen = useMemo(() => new Map(), []);
  if (error) return h(Empty, { title: error.message });
  if (!found) return null;
  for (const memory of found) seen.set(memory.id, memory);
  if (!seen.size) {
    const isFiltered = query.words || query.user || query.shared;
    const [title, text] = isFiltered ? [t("No memory fits"), ""] : EMPTY[query.status];
    return h(Empty, { title }, text);
  }
  const listed = new Set(found.map(({ id }) => id));
  const row = (memory) => h(Row, { memory, change, isGone: !listed.has(memory.id), key: memory.id });
  return [
    h("div.card.rows", [...seen.values()].map(row)),
    found.length >= PAGE &&
      h("p.soft.more", t("These are the latest {n}. Search or filter for others.", { n: PAGE })),
  ];
}

function Row({ memory, isGone, change }) {
  const { id, kind, text, tenant, owner: user, source, status, at, free_text } = memory;
  const [[outcome, setOutcome], [isAsking, setAsking]] = [useState(), useState(false)];
  const node = useRef();
  async function settle(name, fields, said) {
    const minHeight = `${node.current.offsetHeight}px`;
    await post(name, { id, ...fields });
    setOutcome({ said, minHeight });
  }
  const review = (label, accept, said) =>
    h(Button, { onClick: () => settle("review", { accept }, said) }, label);
  const offers =
    status === "review"
      ? [review(t("Keep"), true, t("Kept")), review(t("Discard"), false, t("Discarded"))]
      : h(Button, { kind: "quiet", onClick: () => setAsking(true) }, t("Forget"));
  const said = outcome?.said ?? (isGone && t("No longer here"));
  const owner = { tenant, user };
  const about = [SOURCES.get(source) ?? source, free_text && t("outside text")].filter(Boolean);
  const forgetting = {
    title: t("Forget this?"),
    label: t("Forget"),
    kind: "danger",
    onSubmit: () => settle("forget", {}, t("Forgotten")),
    onClose: () => setAsking(false),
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
        h(Button, { kind: "link", onClick: () => change(filterFor(owner)) }, h("bdi", nameOf(owner))),
        ` · ${about.join(" · ")} · `,
        h(When, { at }),
      ),
    ),
    h("div.buttons", said ? h("strong", { role: "status" }, said) : offers),
    isAsking && h(Dialog, forgetting, h("p.prose", text)),
  );
}
