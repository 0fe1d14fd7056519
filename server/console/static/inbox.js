// The inbox is watched on every page, for its count. Its cards live on, and keep what was typed.

import { get } from "./api.js";
import { ported, poll } from "./dom.js";
import { batchCard } from "./batch.js";
import { button, empty, fill, h, heading } from "./dom.js";
import { requestCard } from "./request.js";

const [cards, batchCards] = [new Map(), new Map()];
const shownSingly = new Set();
const [list, more] = [h("div.stack"), h("p.soft.more")];
const nothing = empty(
  "Nothing is waiting",
  "Approvals, questions and doubts appear here as they come.",
);
const clear = button("Clear decided", sweep, "quiet");
nothing.hidden = clear.hidden = true;

function watchInbox(signal) {
  cards.clear();
  batchCards.clear();
  fill(list);
  const refresh = poll(signal, update, () => 2000);
  document.addEventListener("visibilitychange", () => document.hidden && sweep(), { signal });

  async function update() {
    const open = [...cards].filter(([, card]) => !card.matches(".settled"));
    const { total, ids, requests, batches } = await get("inbox", {
      known: open.map(([id]) => id).join(" "),
    });
    for (const request of requests.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, list.appendChild(requestCard(request, refresh)));
    }
    for (const [id, card] of open) {
      if (ids.includes(id) || card.deciding || card.matches(".settled")) continue;
      card.hidden ? (cards.delete(id), card.remove()) : card.settle("It no longer waits.");
    }
    group(batches, refresh);
    fill(
      more,
      total > ids.length && `${total - ids.length} newer requests follow as these are decided.`,
    );
    list.isConnected ? tidy() : sweep();
  }
}

/** A batch's card stands for its requests, but for those that stand out. */
function group(batches, refresh) {
  for (const [id, card] of batchCards) {
    if (batches.some((batch) => batch.id === id) || card.deciding || card.matches(".settled")) continue;
    (batchCards.delete(id), card.remove());
  }
  const summedUp = new Set();
  for (const batch of batches) {
    const showAll = () => (batch.requests.forEach((id) => shownSingly.add(id)), refresh());
    if (!batchCards.has(batch.id)) {
      const first = batch.requests.map((id) => cards.get(id)).find(Boolean) ?? null;
      batchCards.set(batch.id, list.insertBefore(batchCard(batch, refresh, showAll), first));
    }
    for (const id of batch.requests) {
      if (!(id in batch.outliers || shownSingly.has(id))) summedUp.add(id);
    }
  }
  for (const [id, card] of cards) card.hidden = summedUp.has(id) && !card.matches(".settled");
}

export const InboxPage = ported(inboxPage);

function inboxPage({ signal }) {
  watchInbox(signal);
  return h("div.narrow", heading("Inbox", clear), list, nothing, more);
}

function sweep() {
  for (const kind of [cards, batchCards]) {
    for (const [id, card] of kind) {
      if (card.matches(".settled")) (kind.delete(id), card.remove());
    }
  }
  tidy();
}

function tidy() {
  nothing.hidden = cards.size + batchCards.size > 0;
  clear.hidden = !list.querySelector(".settled");
}
