// The inbox: what waits for a person, and what has been decided.

import { CardList, useCards } from "./card-list.js";
import { waits } from "./card-order.js";
import { Button, Empty, Field, Heading, Problem, Tabs } from "./controls.js";
import { count } from "./format.js";
import { translator } from "./language.js";
import { Pager, SearchBar, TextFilter, Total, useSearch } from "./search.js";
import { h } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);
const TABS = [
  ["", t("Waiting")],
  ["decided", t("Decided")],
];
const KINDS = [
  ["", "–"],
  ["approval", t("Approval")],
  ["question", t("Question")],
  ["plan", t("Plan")],
  ["doubt", t("Outcome unknown")],
];

export function InboxPage({ me }) {
  const search = useSearch({ status: "", kind: "", tool: "", agent: "", tenant: "" });
  const { query, change, filters } = search;
  const cards = useCards(search.asked, () => !filters.length && query.page === "1");
  const { entries, reply: found, error } = cards;
  const canClear = !query.status && entries.some((entry) => !waits(entry));
  const tabs = h(Tabs, { options: TABS, value: query.status, onChange: (status) => change({ status }) });
  const onChange = ({ target }) => change({ kind: target.value });
  const kinds = KINDS.map(([value, label]) => h("option", { value }, label));
  return h(
    "div.narrow",
    h(
      Heading,
      { title: t("Inbox") },
      canClear && h(Button, { kind: "quiet", onClick: () => cards.clear() }, t("Clear decided")),
    ),
    h(
      SearchBar,
      { search, label: t("Search requests"), tabs },
      h(Field, { label: t("Kind") }, h("select", { value: query.kind, onChange }, kinds)),
      h(TextFilter, { search, name: "tool", label: t("Tool") }),
      h(TextFilter, { search, name: "agent", label: t("Agent") }),
      me.operator && h(TextFilter, { search, name: "tenant", label: t("Tenant") }),
    ),
    h(Problem, error?.message),
    found && h("p.found", h(Total, { found }, t("Requests: {n}", { n: count(found.total) }))),
    h(CardList, { cards }),
    found?.total === 0 && !(filters.length && entries.length) && h(Nothing, { search }),
    found && h(Pager, { search, found }),
  );
}

function Nothing({ search: { query, filters } }) {
  if (filters.some((name) => name !== "status")) {
    return h(Empty, { title: t("No request fits") }, t("Try fewer words, or clear the filters."));
  }
  if (query.status) return h(Empty, { title: t("Nothing has been decided yet") });
  const when = t("Approvals, questions and doubts appear here as they come.");
  return h(Empty, { title: t("Nothing is waiting") }, when);
}
