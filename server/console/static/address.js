// The address holds the page and its state, as `#/run/ticket-7?number=2`, so a link shows the same.

import { store } from "./store.js";

export const address = store(read());
addEventListener("hashchange", () => address.set(read()));

function read() {
  const [, page = "", id = "", query = ""] = location.hash.match(/^#\/(\w+)\/?([^?]*)\??(.*)/) ?? [];
  return {
    page,
    id: new URLSearchParams(`id=${id}`).get("id"),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** `link("runs", "", { only: "done" })`. Empty values are left out. */
export function link(page, id = "", query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${id && `/${encodeURIComponent(id)}`}${String(given) && `?${given}`}`;
}

export const runLink = (thread, number) => link("run", thread, { number });

/** Shows an address in place of this one, with no step in the history. */
export function replace(hash) {
  history.replaceState(null, "", hash);
  address.set(read());
}

/** A hook: `[query, change]`. All values are text, and one that is at its default is not shown. */
export function useQuery(defaults = {}) {
  function change(changes) {
    const { page, id, query } = address.get();
    const merged = Object.entries({ ...query, ...changes });
    const kept = merged.filter(([name, value]) => String(value) !== defaults[name]);
    replace(link(page || "inbox", id, Object.fromEntries(kept)));
  }
  const { query } = address.use();
  const known = Object.entries(defaults).map(([name, value]) => [name, query[name] ?? value]);
  return [Object.fromEntries(known), change];
}
