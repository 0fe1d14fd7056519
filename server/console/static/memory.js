// The list of memories: those in use, those to review, and the history.

import { useQuery } from "./address.js";
import { Empty, Heading, SearchBox, Tabs } from "./controls.js";
import { translator } from "./language.js";
import { useLive } from "./live.js";
import { MemoryRow, nameOf } from "./memory-row.js";
import { h, useMemo } from "./view.js";
import zh from "./zh/memory.js";

const t = translator(zh);
const [POLL_MS, PAGE] = [15000, 200];
const STATUSES = [
  ["active", t("In use")],
  ["review", t("To review")],
  ["past", t("History")],
];
const EMPTY = {
  active: [t("Nothing is remembered here"), t("Preferences, facts and lessons appear here.")],
  review: [
    t("Nothing to review"),
    t("What outside text may have shaped waits here before any run uses it."),
  ],
  past: [t("No history"), t("What was replaced, forgotten or retired can be restored from here.")],
};
const ANYONE = { tenant: "", user: "", shared: "" };
const filterFor = ({ tenant, user }) => ({
  tenant: tenant ?? "",
  user: user ?? "",
  shared: user ? "" : "true",
});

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
  const onOwner = (owner) => change(filterFor(owner));
  const row = (memory) => h(MemoryRow, { memory, onOwner, isGone: !listed.has(memory.id), key: memory.id });
  return [
    h("div.card.rows", [...seen.values()].map(row)),
    found.length >= PAGE &&
      h("p.soft.more", t("These are the latest {n}. Search or filter for others.", { n: PAGE })),
  ];
}
