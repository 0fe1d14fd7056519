// The inbox is watched on every page, for its count. Its cards live on, and keep what was typed.

import { get, poll } from "./api.js";
import { button, empty, fill, h, heading } from "./dom.js";
import { requestCard } from "./request.js";

const cards = new Map();
const [list, more] = [h("div.stack"), h("p.soft.more")];
const nothing = empty(
  "Nothing is waiting",
  "Approvals, questions and doubts appear here as they come.",
);
const clear = button("Clear decided", sweep, "quiet");
nothing.hidden = clear.hidden = true;

export function watchInbox(signal) {
  cards.clear();
  fill(list);
  const refresh = poll(signal, update, () => 2000);
  document.addEventListener("visibilitychange", () => document.hidden && sweep(), { signal });

  async function update() {
    const open = [...cards].filter(([, card]) => !card.matches(".settled"));
    const { total, ids, requests } = await get("inbox", {
      known: open.map(([id]) => id).join(" "),
    });
    for (const request of requests.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, list.appendChild(requestCard(request, refresh)));
    }
    for (const [id, card] of open) {
      if (!ids.includes(id) && !card.deciding && !card.matches(".settled"))
        card.settle("It no longer waits.");
    }
    const badge = fill(document.getElementById("count"), String(total));
    badge.hidden = !total;
    document.title = total ? `(${total}) Surestep` : "Surestep";
    fill(
      more,
      total > ids.length && `${total - ids.length} newer requests follow as these are decided.`,
    );
    list.isConnected ? tidy() : sweep();
  }
}

export function inboxPage() {
  if (cards.size) sweep();
  return h("div.narrow", heading("Inbox", clear), list, nothing, more);
}

function sweep() {
  for (const [id, card] of cards) {
    if (card.matches(".settled")) (cards.delete(id), card.remove());
  }
  tidy();
}

function tidy() {
  nothing.hidden = cards.size > 0;
  clear.hidden = !list.querySelector(".settled");
}
