// A live list of cards. A decided card stays where it is, to say what came of it.

import { get } from "./api.js";
import { BatchCard } from "./batch.js";
import { isUneventful, merged, toKeep, waits } from "./card-order.js";
import { useDraft } from "./drafts.js";
import { poll } from "./live.js";
import { RequestCard } from "./request.js";
import { h, useEffect, useLayoutEffect, useRef, useState } from "./view.js";

const [PAUSE_MS, BUSY_PAUSE_MS, SETTLING_MS] = [2000, 700, 600];
const FAR_PX = 60;
const SHOWN_AT_ONCE = 64;

/** The cards of one thread, for its run's page. */
export function RunRequests({ thread }) {
  const cards = useCards({ thread }, (act) => act.thread === thread);
  return cards.entries.length > 0 && h(CardList, { cards, onRunPage: true });
}

/**
 * A hook: the cards for a query of `api/inbox`.
 *
 * What this person did or began to do to a card is an act. Acts outlive the page: the card comes
 * back under the same query, and where its act `isRecalled`, until it has been seen to end as they
 * meant, or is cleared.
 */
export function useCards(query, isRecalled) {
  const [acts, saveActs] = useDraft("acts on cards", {});
  const [{ entries, reply, error }, setState] = useState({ entries: [] });
  const [latest, where] = [useRef({}), JSON.stringify(query)];
  Object.assign(latest.current, { acts, entries, reply });

  function setEntries(changed, more) {
    latest.current.entries = changed;
    setState((state) => ({ ...state, entries: changed, ...more }));
  }
  function setActs(changes) {
    const all = Object.entries({ ...latest.current.acts, ...changes });
    saveActs((latest.current.acts = Object.fromEntries(all.filter(([, act]) => act))));
  }
  function forget(gone) {
    const acted = gone.filter(({ key }) => latest.current.acts[key]);
    if (acted.length) setActs(Object.fromEntries(acted.map(({ key }) => [key, null])));
  }
  /** Takes the cards that no longer wait off the page, if they are `chosen`. */
  function clear(chosen = () => true) {
    const gone = latest.current.entries.filter((entry) => !waits(entry) && chosen(entry));
    forget(gone);
    setEntries(latest.current.entries.filter((entry) => !gone.includes(entry)));
  }
  function showEach({ key, batch }) {
    const now = latest.current.entries;
    const ids = batch.requests.filter((id) => !now.some((entry) => entry.key === id));
    const place = now.findIndex((entry) => entry.key === key) + 1;
    const added = ids.slice(0, SHOWN_AT_ONCE).map((id) => ({ key: id }));
    setEntries(now.toSpliced(place, 0, ...added));
    latest.current.refresh();
  }

  useEffect(() => {
    const ending = new AbortController();
    const recalled = Object.entries(latest.current.acts).filter(([, act]) => act.where === where || isRecalled(act));
    let [start, seen] = [recalled.map(([key, { batch }]) => ({ key, batch })), null];
    async function read() {
      const keep = toKeep(start ?? latest.current.entries);
      try {
        const reply = await get("inbox", { ...query, keep: keep.join(" "), seen });
        if (!reply || ending.signal.aborted) return;
        const before = start ?? latest.current.entries;
        const after = merged(before, reply, keep, latest.current.acts);
        setEntries(after, { reply, error: null });
        forget(before.filter(({ key }) => !after.some((entry) => entry.key === key)));
        [start, seen] = [null, reply.version];
      } catch (error) {
        if (!(error.status >= 400 && error.status < 500)) throw error;
        if (!ending.signal.aborted) setEntries([], { reply: null, error });
        seen = null;
      }
    }
    const isAtWork = ({ card }) => card?.fate && card.status === "running";
    const pause = () => (latest.current.entries.some(isAtWork) ? BUSY_PAUSE_MS : PAUSE_MS);
    latest.current.refresh = poll(ending.signal, read, pause);
    const isDull = ({ key }) => !latest.current.acts[key] && !latest.current.reply?.order.includes(key);
    const tidy = () => document.hidden && clear(isDull);
    document.addEventListener("visibilitychange", tidy, { signal: ending.signal });
    return () => ending.abort();
  }, [where]);

  useEffect(() => {
    const isOver = (entry) => !acts[entry.key]?.untaken && isUneventful(entry);
    if (!document.hidden) forget(entries.filter(isOver));
  });

  return { entries, reply, error, acts, where, setActs, clear, showEach };
}

export function CardList({ cards: { entries, reply, acts, where, setActs, showEach }, onRunPage }) {
  const list = useStillness();
  const keys = new Set(entries.map(({ key }) => key));
  function draw(entry) {
    const { key, card, batch, tally } = entry;
    const thread = (card ?? batch)?.thread_id;
    const onAct = (act) => setActs({ [key]: act && { ...act, thread, batch, where } });
    const shared = { key, act: acts[key], onAct, onRunPage, standstill: reply?.standstills.find(([id]) => id === thread)?.[1] };
    if (!batch) return card && h(RequestCard, { ...shared, card });
    const onShowEach = batch.requests.some((id) => !keys.has(id)) && (() => showEach(entry));
    return h(BatchCard, { ...shared, batch, tally, onShowEach });
  }
  return h("div.stack.cards", { ref: list }, entries.map(draw));
}

/** A hook: the list's ref. A card that has just come, jumped or changed takes no click for a moment. */
function useStillness() {
  const [list, known] = [useRef(), useRef(new WeakMap())];
  function check() {
    for (const card of list.current?.children ?? []) {
      const was = known.current.get(card);
      const now = { top: card.offsetTop, id: card.dataset.id, timer: was?.timer };
      if (!was || was.id !== now.id || Math.abs(was.top - now.top) > FAR_PX) {
        clearTimeout(now.timer);
        card.toggleAttribute("data-moving", true);
        now.timer = setTimeout(() => card.removeAttribute("data-moving"), SETTLING_MS);
      }
      known.current.set(card, now);
    }
  }
  useLayoutEffect(check);
  useEffect(() => {
    const sizes = new ResizeObserver(check);
    sizes.observe(list.current);
    return () => sizes.disconnect();
  }, []);
  return list;
}
