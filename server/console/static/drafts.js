// What a person has typed and not yet sent. It outlives a reload, for a week or until they sign out.

import { useMemo, useState } from "./view.js";

const PREFIX = `surestep-draft ${location.pathname} `;
const KEPT_MS = 7 * 24 * 3600 * 1000;
let own = PREFIX;

export function openDrafts({ tenant, user }) {
  own = `${PREFIX}${JSON.stringify([tenant, user])} `;
  remove((key) => key.startsWith(PREFIX) && !(Date.now() - stored(key)?.at < KEPT_MS));
}

export const dropDrafts = () => remove((key) => key.startsWith(own));

/** A hook like `useState`, for any JSON: `[value, set, drop]`. Drop it once it has been sent. */
export function useDraft(name, initial = "") {
  const key = own + name;
  const draft = useMemo(() => ({ value: stored(key)?.value }), [key]);
  const [, redraw] = useState();
  function set(value) {
    draft.value = value;
    redraw({});
    try {
      if (value === undefined) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify({ at: Date.now(), value }));
    } catch {
      // The browser's storage is full. The draft still lasts as long as the page.
    }
  }
  return [draft.value ?? initial, set, () => set(undefined)];
}

const stored = (key) => JSON.parse(localStorage.getItem(key));

function remove(isOver) {
  for (const key of Object.keys(localStorage).filter(isOver)) localStorage.removeItem(key);
}
