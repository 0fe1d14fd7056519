// The search bar and the pager of a long list. Their state is in the address.

import { useQuery } from "./address.js";
import { Button, Field, SearchBox } from "./controls.js";
import { count } from "./format.js";
import { translator } from "./language.js";
import { h, useState } from "./view.js";
import zh from "./zh/search.js";

const t = translator(zh);
const SHARED = { words: "", from: "", to: "", user: "", page: "1" };

/**
 * A hook, for the shared fields and a page's `own`, with their defaults.
 *
 * Gives `query`, as in the address; `asked`, as the server's `Search` takes it; `change`, which
 * also goes back to the first page; `filters`, the names that are set; and `clear`.
 */
export function useSearch(own = {}) {
  const defaults = { ...SHARED, ...own };
  const [query, changeQuery] = useQuery(defaults);
  const { from, to, ...rest } = query;
  return {
    query,
    asked: { ...rest, since: startOfDay(from), until: startOfDay(to, 1) },
    change: (changes) => changeQuery({ page: "1", ...changes }),
    filters: Object.keys(defaults).filter((name) => name !== "page" && query[name] !== defaults[name]),
    clear: () => changeQuery(defaults),
  };
}

/** Midnight in the reader's time zone. What is no date goes as it is, for the server to refuse. */
function startOfDay(day, later = 0) {
  const moment = new Date(`${day}T00:00`);
  moment.setDate(moment.getDate() + later);
  return Number.isNaN(moment.getTime()) ? day : moment.toISOString();
}

/** `tabs` stand beside the words, and `children` among the further filters. */
export function SearchBar({ search, label, tabs, children }) {
  const { query, change, filters, clear } = search;
  const further = filters.filter((name) => !["words", "status"].includes(name)).length;
  const [wanted, setOpen] = useState();
  const open = wanted ?? further > 0;
  const date = (name, title) =>
    h(
      Field,
      { label: title },
      h("input", {
        type: "date",
        defaultValue: query[name],
        ref: (node) => node && node !== document.activeElement && (node.value = query[name]),
        // A year that is still being typed, such as 0020, is no filter yet.
        onChange: ({ target: { value } }) => !/^0/.test(value) && (setOpen(true), change({ [name]: value })),
      }),
    );
  return h(
    "div.search",
    { role: "search" },
    h(
      "div.search-line",
      h(SearchBox, { label, value: query.words, onChange: (words) => change({ words }) }),
      h(
        Button,
        { onClick: () => setOpen(!open), "aria-expanded": open },
        further ? t("Filters ({n})", { n: further }) : t("Filters"),
      ),
    ),
    open &&
      h(
        "div.search-filters",
        { onFocusIn: () => setOpen(true) },
        date("from", t("From")),
        date("to", t("To")),
        h(TextFilter, { search, name: "user", label: t("User") }),
        children,
        filters.length > 0 && h(Button, { kind: "quiet", onClick: clear }, t("Clear")),
      ),
    tabs,
  );
}

/** A filter that takes a whole name. */
export function TextFilter({ search, name, label }) {
  const onChange = (value) => search.change({ [name]: value });
  return h(Field, { label }, h(SearchBox, { label, value: search.query[name], onChange }));
}

/** A `Page`'s total, and what it has yet to count. It keeps to one line, so that nothing below moves. */
export function Total({ found, children }) {
  const behind = found.behind > 0 && ` · ${t("{n} not searched yet", { n: count(found.behind) })}`;
  return h("span.soft.total", { role: "status" }, children, behind);
}

export function Pager({ search, found: { page, pages } }) {
  function step(label, to, disabled) {
    const onClick = () => (search.change({ page: String(to) }), scrollTo(0, 0));
    return h("button", { type: "button", disabled, onClick }, label);
  }
  return (
    pages > 1 &&
    h(
      "div.pager",
      { role: "group", "aria-label": t("Pages") },
      step(t("First"), 1, page === 1),
      step(t("Previous"), page - 1, page === 1),
      h("span.soft", t("Page {page} of {pages}", { page: count(page), pages: count(pages) })),
      step(t("Next"), page + 1, page === pages),
      step(t("Last"), pages, page === pages),
    )
  );
}
